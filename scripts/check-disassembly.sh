#!/usr/bin/env bash
# Checks what nvcc made of the upper rungs for sm_90: 16-byte copies, loads and stores, tensor-core
# instructions, and no local memory, which is where spilled registers go. It needs no GPU.
#
# Usage: scripts/check-disassembly.sh [BUILD_FOLDER]
set -euo pipefail

build=${1:-$(dirname "$0")/../build}
tools=${XDG_CACHE_HOME:-$HOME/.cache}/ringlet/cuda-tools

# A toolkit has both tools, but one put together from pip's wheels may not.
PATH=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin:$tools/bin
if ! command -v cuobjdump > /dev/null || ! command -v nvdisasm > /dev/null; then
  if ! command -v micromamba > /dev/null; then
    echo "cuobjdump and nvdisasm are missing: install the CUDA toolkit, or micromamba to have them fetched" >&2
    exit 2
  fi
  micromamba create --yes --quiet --prefix "$tools" --channel conda-forge cuda-cuobjdump cuda-nvdisasm
fi

failed=0

# expect SOURCE KERNEL INSTRUCTION...: each kernel of SOURCE whose name holds KERNEL has every INSTRUCTION.
expect() {
  local source=$1 kernel=$2 object
  shift 2
  object=$(find "$build" -path "*_for_cuda.dir/kernels/$source.o" -print -quit)
  if [ -z "$object" ]; then
    echo "$build has no object for $source: build the cuda device first" >&2
    exit 2
  fi
  cuobjdump --dump-sass --gpu-architecture sm_90 "$object" | awk -v source="$source" -v kernel="$kernel" -v list="$*" '
    function finish_kernel(   i) {
      if (!inside) return
      ++kernels
      for (i = 1; i <= count; ++i) if (!seen[i]) problems = problems "\n  no " wanted[i] " in " name
      if (spills) problems = problems "\n  local memory in " name
    }
    BEGIN { count = split(list, wanted, " ") }
    /Function :/ { finish_kernel(); name = $3; inside = index(name, kernel); spills = 0; split("", seen); next }
    inside {
      for (i = 1; i <= count; ++i) if ($0 ~ wanted[i]) seen[i] = 1
      if ($0 ~ / (LDL|STL)[ .]/) spills = 1
    }
    END {
      finish_kernel()
      if (!kernels) problems = "\n  no such kernel for sm_90"
      printf "%-4s %s, %d × %s: %s%s\n", problems ? "FAIL" : "ok", source, kernels, kernel, list, problems
      exit problems != ""
    }' || failed=1
}

wide_copy='LDGSTS.E.BYPASS.*128'
tf32=HMMA.1688.F32.TF32
bf16=HMMA.16816.F32.BF16

expect gemm/register_tiles.cu register_tile_product LDG.E.128 LDS.128 FFMA
expect gemm/pipelined.cu tiled_product "$wide_copy" LDS.128 FFMA STG.E.128
expect gemm/tensor_cores.cu tiled_product "$wide_copy" LDS.128 $tf32 $bf16 STG.E.128
expect gemm/packed_bf16.cu tiled_product "$wide_copy" LDSM.16.M88.4 $bf16 STG.E.128
expect conv/implicit_gemm.cu tiled_product "$wide_copy" LDS.128 FFMA STG.E.128
expect conv/tensor_cores.cu tiled_product "$wide_copy" LDS.128 $tf32 $bf16 STG.E.128
expect conv/depthwise.cu depthwise_filterILi4 LDG.E.128 STG.E.128
expect conv/depthwise.cu depthwise_weight_gradientILi4 LDG.E.128
expect cross_entropy/fused.cu loss_and_gradient "$wide_copy" LDS.128 STG.E.128
exit $failed
