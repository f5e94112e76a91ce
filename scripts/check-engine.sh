#!/usr/bin/env bash
# Counts the lines that one must read to follow a batch to a weight update, kernels aside, and fails above the limit.
set -euo pipefail
shopt -s failglob
cd "$(dirname "$0")/.."

readonly limit=3500
engine=(
  core/{tensor,tensor_state,storage,shape,layout,map,formulas,allocator,flat_buffers}.?pp
  core/{autograd,share,global_count,batch_scope}.?pp
  core/ops.hpp core/ops/*
  comm/shm/ring.?pp comm/reducer.?pp
)
lines=$(cat "${engine[@]}" | wc -l)
echo "The engine has $lines lines, and must stay under $limit."
((lines < limit))
