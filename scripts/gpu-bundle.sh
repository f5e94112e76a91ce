#!/usr/bin/env bash
# Packs all that gpu-check.sh needs on a GPU machine that has PyTorch, but no network and none of our packages.
#
#   scripts/gpu-bundle.sh MNIST_FOLDER [DEVICE]    writes build/gpu-bundle.tar.xz
#
# DEVICE is cuda, or sim for a bundle with which to rehearse on the simulator.
set -euo pipefail
shopt -s nullglob

readonly most_bytes=$((40 << 20))
fail() {
  echo "gpu-bundle.sh: $1" >&2
  exit "${2:-2}"
}

device=${2:-cuda}
[[ ($# == 1 || $# == 2) && $device =~ ^(cuda|sim)$ ]] || fail "usage: gpu-bundle.sh MNIST_FOLDER [cuda|sim]"
digits=("$1"/{train,t10k}-{images,labels}*ubyte*)
((${#digits[@]} >= 4)) || fail "$1 lacks MNIST's four files; mnist_ddp --download --data $1 fetches them"

root=$(realpath "$(dirname "$0")/..")
build=$(realpath -m "${RINGLET_BUILD:-$root/build}")
[[ -n ${RINGLET_BUILD:-} ]] || "$root/scripts/build.sh" mnist_ddp
[[ -f $build/build.ninja ]] || fail "there is no build in $build, which RINGLET_BUILD names"
grep -q "^RINGLET_GPU_DEVICES:.*$device" "$build/CMakeCache.txt" || fail "$build was made without the $device device"

programs=(mnist_ddp toy_ddp image_ddp gpt2_ddp kernel_bench dropout_trainer)
programs+=({ops,kernels,hopper,backend}_"$device"_test)
[[ $device == sim ]] || programs+=(intrinsics_cuda_test)
cmake --build "$build" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target "${programs[@]}" ringlet_doubles >&2

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
bundle=$scratch/gpu-bundle
mkdir -p "$bundle"/{bin,lib,mnist,bench,gpu_check}

# Every Linux has the C and C++ runtimes. NVIDIA's libraries are opened at run time, so ldd never lists them.
pack_libraries() {
  ldd "$1" | awk '$2 == "=>" && $1 !~ /^lib(c|m|dl|rt|pthread|resolv|gcc_s|stdc\+\+)\.so/ { print $3 }' |
    xargs -r cp -uLt "$bundle/lib"
}

for program in "${programs[@]}"; do
  strip --strip-debug -o "$bundle/bin/$program" "$build/bin/$program"
  pack_libraries "$build/bin/$program"
done
cached() { sed -n "s/^$1:[A-Z]*=//p" "$build/CMakeCache.txt"; }
cp -L "$(cached RINGLET_ZIP)" "$bundle/lib/$(cached RINGLET_ZIP_FILE)" # opened at run time too
pack_libraries "$(cached RINGLET_ZIP)"
PYTHONPATH=$root/scripts python3 -B -m gpu_check.pack "$build" "$bundle" "${programs[@]}"
[[ $device == cuda ]] || cp -r "$build/doubles" "$bundle"
cp -L --no-preserve=mode "${digits[@]}" "$bundle/mnist"
cp "$root"/bench/*.py "$bundle/bench"
cp "$root"/scripts/gpu_check/*.py "$bundle/gpu_check"
cp "$root"/scripts/gpu-{check,rebuild}.sh "$bundle"
commit=$(git -C "$root" describe --always --dirty 2>/dev/null || echo unknown)
echo "$("$build/bin/toy_ddp" --version), commit $commit, built with $(getconf GNU_LIBC_VERSION)" >"$bundle/VERSION"

# Each program holds the same kernels, and a window this long finds the repeats.
archive=$build/gpu-bundle.tar.xz
tar -C "$scratch" -c gpu-bundle | xz --threads=1 --lzma2=preset=2,dict=128MiB >"$archive"
bytes=$(stat -c %s "$archive")
((bytes <= most_bytes)) || fail "$archive has $((bytes >> 20)) MiB, over 40: build one architecture, as with CUDAARCHS=90" 1
echo "$archive: $((bytes >> 20)) MiB. On the GPU machine: tar xf gpu-bundle.tar.xz && gpu-bundle/gpu-check.sh"
