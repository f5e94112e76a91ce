#!/usr/bin/env bash
# Installs those of the named Debian or Ubuntu packages that are missing.
set -euo pipefail

if ! command -v dpkg-query >/dev/null; then
  echo "This is not Debian or Ubuntu. If the build fails, install your system's counterparts of: $*" >&2
  exit 0
fi

missing=()
for package in "$@"; do
  if [[ "$(dpkg-query --show --showformat='${db:Status-Status}\n' "$package" 2>/dev/null | head -n1)" != installed ]]; then
    missing+=("$package")
  fi
done
((${#missing[@]} > 0)) || exit 0

as_root=()
if ((EUID != 0)); then
  if ! command -v sudo >/dev/null; then
    echo "Packages are missing. As root, run: apt-get install ${missing[*]}" >&2
    exit 1
  fi
  as_root=(sudo)
fi
echo "Installing ${missing[*]}" >&2
"${as_root[@]}" apt-get update -qq >&2
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
