#!/usr/bin/env bash
# Installs what is missing, then builds the named targets, or everything, into build/.
# CUDAARCHS=90 (or native) on the first run builds one GPU architecture in place of all.
set -euo pipefail
cd "$(dirname "$0")/.."

# Under a launcher, every rank's run.sh comes here at once.
exec 9<scripts/build.sh
flock 9

scripts/install-packages.sh g++ cmake ninja-build ccache ca-certificates python3-pip \
  libfmt-dev libcli11-dev nlohmann-json3-dev libhwy-dev libeigen3-dev libboost-context-dev doctest-dev \
  libdeflate-dev libgloo-dev libcurl4-openssl-dev libssl-dev \
  libjpeg-dev libpng-dev libwebp-dev libtiff-dev libstb-dev libpcre2-dev libzip-dev zlib1g-dev libutf8proc-dev libcsv-dev
[[ -f build/build.ninja ]] || {
  scripts/install-arrow.sh
  cmake --preset "${RINGLET_PRESET:-release}"
} >&2
cmake --build build --parallel "$(nproc)" ${1+--target "$@"} >&2
