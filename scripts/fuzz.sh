#!/usr/bin/env bash
# Fuzzes the project's own parsers with libFuzzer, under AddressSanitizer and UndefinedBehaviorSanitizer.
# usage: scripts/fuzz.sh [SECONDS [TARGET...]]    By default all targets run at once, for ten minutes.
set -euo pipefail
cd "$(dirname "$0")/.."

seconds="${1:-600}"
targets=("${@:2}")
((${#targets[@]} > 0)) || targets=(torch safetensors pickle numpy idx pictures tokenizer control store)

scripts/install-packages.sh clang-19 libclang-rt-19-dev llvm-19 cmake ninja-build \
  libfmt-dev nlohmann-json3-dev libdeflate-dev zlib1g-dev libzip-dev libutf8proc-dev libpcre2-dev libssl-dev
[[ -f build-fuzz/build.ninja ]] ||
  CXX="${CXX:-clang++-19}" cmake -S tests/fuzz/libfuzzer -B build-fuzz -G Ninja >&2
cmake --build build-fuzz --parallel "$(nproc)" >&2

fuzz() {
  local folder="build-fuzz/$1"
  mkdir -p "$folder/corpus"
  if RINGLET_FUZZ_TARGET="$1" RINGLET_FUZZ_CORPUS="$folder/corpus" TMPDIR=/dev/shm nice -n 19 build-fuzz/fuzzer \
    -max_total_time="$seconds" -timeout=120 -print_funcs=0 -print_final_stats=1 -artifact_prefix="$folder/" \
    "$folder/corpus" 2>"$folder/log"; then
    echo "$1: no finding in $(awk '/number_of_executed_units/ { print $2 }' "$folder/log") executions"
  else
    echo "$1: FINDING, see $folder/log. Once it is mended, keep its input in tests/fuzz/findings/$1/"
    return 1
  fi
}

jobs=()
for target in "${targets[@]}"; do
  fuzz "$target" &
  jobs+=($!)
done
status=0
for job in "${jobs[@]}"; do wait "$job" || status=1; done
exit "$status"
