#!/usr/bin/env bash
# Uses Ringlet from outside the checkout, as its users do: from the .deb, and from the git URL of the last commit.
# It needs a finished build in build/.
set -euo pipefail
root="$(cd "$(dirname "$0")/.." && pwd)"
"$root/scripts/install-packages.sh" dpkg-dev file git

# A fixed place, so that ccache recognizes the sources next time.
work="${XDG_CACHE_HOME:-$HOME/.cache}/ringlet/package-check"
rm -rf "$work"
mkdir -p "$work"
trap 'rm -rf "$work"' EXIT
cd "$work"
cp -r "$root/apps/examples/own_model" example
export CMAKE_GENERATOR=Ninja CMAKE_CXX_COMPILER_LAUNCHER=ccache
PYTHONPATH="$root/tests/support" /usr/bin/python3 -c 'import harness; harness.write_digits("datasets", 2000, 100)'

trains() {
  "$1" --data datasets --nproc 2 --device cpu --epochs 3 | grep -F 'Accuracy: 100/100'
  "$2" --nproc 2 --device cpu | grep -F 'Accuracy: 100/100'
}

echo "== From the Debian package"
cpack --config "$root/build/CPackConfig.cmake" -B . >/dev/null
dpkg-deb --field ringlet_*.deb Depends | grep 'libfmt-dev.*libc6\|libc6.*libfmt-dev'
dpkg-deb --extract ringlet_*.deb installed
installed/usr/bin/mnist_ddp --version
cmake -S example -B found -DCMAKE_PREFIX_PATH="$work/installed/usr" >/dev/null
cmake --build found
trains installed/usr/bin/mnist_ddp found/own_model

echo "== From a git URL, with every optional part left out"
cmake -S example -B fetched -DRINGLET_GIT_URL="file://$root" -DRINGLET_GIT_TAG="$(git -C "$root" rev-parse HEAD)" \
  -DRINGLET_{CUDA,SIM,GLOO,IMAGES,TEXT,DOWNLOAD}=OFF -DRINGLET_WERROR=ON >/dev/null
cmake --build fetched --parallel "$(nproc)" --target own_model mnist_ddp
trains fetched/_deps/ringlet-build/bin/mnist_ddp fetched/own_model
