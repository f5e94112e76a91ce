#!/usr/bin/env bash
# Builds mnist_ddp, installing what is missing, and runs it with the given flags.
set -euo pipefail
root="$(cd "$(dirname "$0")/.." && pwd)"

"$root/scripts/build.sh" mnist_ddp
exec "$root/build/bin/mnist_ddp" "$@"
