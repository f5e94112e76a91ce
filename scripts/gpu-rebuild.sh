#!/usr/bin/env bash
# In an unpacked bundle: compiles ringlet/cuda/kernels again and links the programs anew. It needs only nvcc
# and g++. Arguments go to nvcc, which builds for this machine's GPU unless they begin with -arch.
set -euo pipefail
cd "$(dirname "$0")"
[[ -d objects ]] || {
  echo "gpu-rebuild.sh runs inside a bundle, which scripts/gpu-bundle.sh makes" >&2
  exit 2
}
[[ ${1:-} == -arch* ]] || set -- -arch=native "$@"

toolkit=$(dirname "$(realpath "$(command -v nvcc)")")/..
compile() {
  find ringlet/cuda/kernels -name "*.$1" |
    xargs -P "$(nproc)" -I SOURCE "${@:2}" -std=c++20 -O2 -DNDEBUG -I. -Iinclude -c SOURCE -o SOURCE.o
}
find ringlet/cuda/kernels -name '*.o' -delete
compile cu nvcc --expt-relaxed-constexpr -Xptxas=--warn-on-spills -Xcompiler=-fPIC "$@"
compile cpp g++ -fPIC -isystem "$toolkit/include"

# The new objects come first, so the linker never takes the old ones out of the libraries.
cd objects
mapfile -t kernels < <(find ../ringlet/cuda/kernels -name '*.o')
for link in *.link; do
  g++ "${kernels[@]}" "@$link" -L../lib -Wl,-rpath-link,../lib -L"$toolkit"/lib{64,} -o "../bin/${link%.link}"
done
