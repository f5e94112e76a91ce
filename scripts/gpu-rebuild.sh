#!/usr/bin/env bash
# In an unpacked bundle: builds its programs again with the edits of a checkout. See --help.
set -euo pipefail
bundle=$(realpath "$(dirname "$0")")
[[ -d $bundle/bin ]] || {
  echo "gpu-rebuild.sh runs inside a bundle, which scripts/gpu-bundle.sh makes" >&2
  exit 2
}
PYTHONPATH=$bundle exec "${PYTHON:-python3}" -m gpu_check.rebuild "$@"
