#!/usr/bin/env bash
# In an unpacked bundle: tests and times Ringlet on this machine's GPU, and writes one report. See --help.
set -euo pipefail
bundle=$(realpath "$(dirname "$0")")
[[ -d $bundle/bin ]] || {
  echo "gpu-check.sh runs inside a bundle, which scripts/gpu-bundle.sh makes" >&2
  exit 2
}
PYTHONPATH=$bundle:$bundle/bench${PYTHONPATH:+:$PYTHONPATH} exec "${PYTHON:-python3}" -m gpu_check "$@"
