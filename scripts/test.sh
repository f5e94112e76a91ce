#!/usr/bin/env bash
# Builds everything, installing what is missing, and runs the tests that need no PyTorch.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/install-packages.sh python3-pytest openmpi-bin mpich iproute2
scripts/build.sh
ctest --test-dir build --output-on-failure --parallel "$(nproc)"
# The system's Python is the one that has the packaged pytest.
python=/usr/bin/python3
"$python" -c 'import pytest' 2>/dev/null || python=python3
"$python" -m pytest -q -m 'not slow' tests/end_to_end
