#!/usr/bin/env bash
# Uses Ringlet from outside the checkout, as its users do: from the .deb, and from the git URL of the last commit.
set -euo pipefail
root="$(cd "$(dirname "$0")/.." && pwd)"
"$root/scripts/install-packages.sh" dpkg-dev file git
"$root/scripts/build.sh"

# A fixed place, so that ccache recognizes the sources next time.
work="${XDG_CACHE_HOME:-$HOME/.cache}/ringlet/package-check"
rm -rf "$work"
mkdir -p "$work"
trap 'rm -rf "$work"' EXIT
cd "$work"
cp -r "$root/apps/examples/own_model" example
export CMAKE_GENERATOR=Ninja CMAKE_CXX_COMPILER_LAUNCHER=ccache
PYTHONPATH="$root/tests/support" /usr/bin/python3 -c 'import harness; harness.write_digits("datasets", 2000, 100)'

trains() { "$@" --nproc 2 --device cpu | grep -F 'Accuracy: 100/100'; }

echo "== From the Debian package"
cpack --config "$root/build/CPackConfig.cmake" -B . >/dev/null
depends=$(dpkg-deb --field ringlet_*.deb Depends)
for library in libc6 libfmt-dev libssl libzip libutf8proc libcsv libtiff; do
  grep -o "$library[^, ]*" <<<"$depends" || { echo "The package does not depend on $library: $depends"; exit 1; }
done
dpkg-deb --extract ringlet_*.deb installed
installed/usr/bin/mnist_ddp --version
cmake -S example -B found -DCMAKE_PREFIX_PATH="$work/installed/usr" >/dev/null
cmake --build found
trains installed/usr/bin/mnist_ddp --data datasets --epochs 3
trains found/own_model
cp -r "$root/apps/examples/vision" vision
cmake -S vision -B vision/build -DCMAKE_PREFIX_PATH="$work/installed/usr" >/dev/null
cmake --build vision/build --target unet
vision/build/unet --nproc 2 --device cpu --max-steps 2 --out vision/run
cp -r "$root/apps/examples/own_rung" rung
CUDAARCHS=90 cmake -S rung -B rung/build -DCMAKE_PREFIX_PATH="$work/installed/usr" >/dev/null
cmake --build rung/build
rung/build/my_bench --device sim --check --shape 9x13x8 --rung two_sums

# Unoptimized, since this build is about linking and installing.
echo "== From a git URL, with every optional part left out"
cmake -S example -B fetched -DRINGLET_GIT_URL="file://$root" -DRINGLET_GIT_TAG="$(git -C "$root" rev-parse HEAD)" \
  -DRINGLET_{CUDA,SIM,GLOO,IMAGES,TEXT,DOWNLOAD,EXPORTED}=OFF -DRINGLET_WERROR=ON -DCMAKE_BUILD_TYPE=None >/dev/null
cmake --build fetched --parallel "$(nproc)"
cmake --install fetched --prefix prefix
# The project gets its own program, and neither builds nor installs any other.
diff <(find prefix -type f -o -type l) <(echo prefix/bin/own_model)
diff <(find fetched/_deps/ringlet-build/ -type f '(' -path '*/ringlet-build/bin/*' -o -name '*.so*' ')') /dev/null
cmake --build fetched --parallel "$(nproc)" --target mnist_ddp
trains fetched/_deps/ringlet-build/bin/mnist_ddp --data datasets --epochs 3
rm -rf fetched
trains prefix/bin/own_model
