#!/usr/bin/env bash
# Installs Apache Arrow's C++ libraries, through which gpt2_ddp reads Parquet, into the user's cache.
# Debian and Ubuntu do not package them. Arrow's own wheel carries them with their headers, and they need no
# Python to run. Where they cannot be had, this says so and succeeds: everything but Parquet builds without them.
set -euo pipefail

version=21.0.0
target="${XDG_CACHE_HOME:-$HOME/.cache}/ringlet/arrow"

give_up() {
  echo "Apache Arrow was not installed: $1. gpt2_ddp will read CSV, TSV, JSON Lines and text, but not Parquet." >&2
  exit 0
}

if [[ -f "$target/include/parquet/file_reader.h" ]]; then
  exit 0
fi
python3 -m pip --version >/dev/null 2>&1 || give_up "it comes through pip (apt install python3-pip)"

mkdir -p "$(dirname "$target")" || give_up "$(dirname "$target") cannot be written"
work="$(mktemp -d "$target.XXXXXX")"
trap 'rm -rf "$work"' EXIT

echo "Installing Apache Arrow $version into $target"
python3 -m pip download --quiet --disable-pip-version-check --no-deps --only-binary :all: \
  --dest "$work" "pyarrow==$version" || give_up "pip could not fetch pyarrow $version"
python3 -m zipfile --extract "$work"/pyarrow-*.whl "$work/wheel"

mkdir -p "$work/arrow/lib"
mv "$work/wheel/pyarrow/include" "$work/arrow/include"
for name in arrow parquet; do
  library=("$work/wheel/pyarrow/lib$name".so.*)
  mv "${library[0]}" "$work/arrow/lib/"
  ln -s "$(basename "${library[0]}")" "$work/arrow/lib/lib$name.so"
done
# One rename, so that an interrupted installation leaves nothing half done.
rm -rf "$target"
mv -T "$work/arrow" "$target"
