#!/usr/bin/env bash
# Checks formatting, include order, the engine's size, Python and, given a finished build in build/, C++ and the kernels.
set -euo pipefail
cd "$(dirname "$0")/.."
tools="$(scripts/install-dev-tools.sh)"

git ls-files -z '*.hpp' '*.cpp' '*.cuh' '*.cu' | xargs -0 "$tools/lint/bin/clang-format" --dry-run --Werror
"$tools/python/bin/python" scripts/check_includes.py
scripts/check-engine.sh
"$tools/python/bin/ruff" format --check .
"$tools/python/bin/ruff" check .
"$tools/python/bin/mypy"
"$tools/python/bin/python" scripts/tidy.py --clang-tidy "$tools/lint/bin/clang-tidy"
