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

find ringlet/cuda/kernels -name '*.o' -delete
find ringlet/cuda/kernels -name '*.cu' -o -name '*.cpp' |
  xargs -P "$(nproc)" -I SOURCE nvcc -std=c++20 -O2 -DNDEBUG --expt-relaxed-constexpr -Xptxas=--warn-on-spills \
    -Xcompiler=-fPIC -I. -Iinclude "$@" -c SOURCE -o SOURCE.o

# The new objects come first, so the linker never takes the old ones out of the libraries.
toolkit=$(dirname "$(realpath "$(command -v nvcc)")")/..
cd objects
mapfile -t kernels < <(find ../ringlet/cuda/kernels -name '*.o')
for link in *.link; do
  g++ "${kernels[@]}" "@$link" -L../lib -Wl,-rpath-link,../lib -L"$toolkit"/lib{64,} -o "../bin/${link%.link}"
done
