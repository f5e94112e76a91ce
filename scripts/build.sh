#!/usr/bin/env bash
# Installs what is missing, then builds the named targets, or everything, into build/.
# CUDAARCHS=90 (or native) on the first run builds one GPU architecture in place of all.
#
#   scripts/build.sh [-DOPTION=VALUE…] [TARGET…]
set -euo pipefail
cd "$(dirname "$0")/.."

# Under a launcher, every rank's run.sh comes here at once.
exec 9<scripts/build.sh
flock 9

scripts/install-packages.sh g++ cmake ninja-build ccache ca-certificates python3-pip \
  libfmt-dev libcli11-dev nlohmann-json3-dev libhwy-dev libeigen3-dev libboost-context-dev doctest-dev \
  libdeflate-dev libgloo-dev libcurl4-openssl-dev libssl-dev \
  libjpeg-dev libpng-dev libwebp-dev libtiff-dev libstb-dev libpcre2-dev libzip-dev zlib1g-dev libutf8proc-dev libcsv-dev

folder=build
[[ ${RINGLET_PRESET:-} != run ]] || folder=build-run
cached() { sed -n "s/^$1:[A-Z]*=//p" "$folder/CMakeCache.txt" 2>/dev/null || true; }

changes=()
while [[ ${1:-} =~ ^-D([^=]+)=(.*)$ ]]; do
  [[ -f $folder/build.ninja && $(cached "${BASH_REMATCH[1]}") == "${BASH_REMATCH[2]}" ]] || changes+=("$1")
  shift
done
if [[ ! -f $folder/build.ninja ]]; then
  scripts/install-arrow.sh
  cmake --preset "${RINGLET_PRESET:-release}" "${changes[@]}"
elif ((${#changes[@]} > 0)); then
  cmake -S . -B "$folder" "${changes[@]}"
fi >&2

devices=$(cached RINGLET_GPU_DEVICES)
devices=${devices/cuda/cuda ($(cached CMAKE_CUDA_ARCHITECTURES))}
echo "Building ${*:-everything} in $folder/ for these devices: cpu${devices:+, ${devices//;/, }}" >&2
cmake --build "$folder" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" ${1+--target "$@"} >&2
