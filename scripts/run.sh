#!/usr/bin/env bash
# Builds mnist_ddp, installing what is missing, and runs it with the given flags.
# Until scripts/build.sh has made it in build/, it is built in build-run/, for only the devices and
# instruction sets that runs have needed.
set -euo pipefail
root="$(cd "$(dirname "$0")/.." && pwd)"

if [[ -n ${RINGLET_PRESET:-} || -x $root/build/bin/mnist_ddp ]]; then
  "$root/scripts/build.sh" mnist_ddp
  exec "$root/build/bin/mnist_ddp" "$@"
fi

# The value of the flag $1 among the other arguments.
flag() {
  printf '%s\n' "${@:2}" | sed -nE "/^$1\$/{n;p}; s/^$1=//p" | tail -n 1
}

gpu_expected() {
  [[ ${CUDA_VISIBLE_DEVICES-0} == [!-]* ]] || return 1
  [[ -e /dev/nvidiactl || -e /usr/lib/wsl/lib/libcuda.so.1 ]] || grep -qsx 0x10de /sys/bus/pci/devices/*/vendor
}

device=$(flag --device "$@")
config=$(flag --config "$@")
if [[ -z $device && -f $config ]]; then
  device=$(sed -nE 's/^\s*"?device"?\s*=\W*(\w+).*/\1/p' "$config")
fi

settings=()
if [[ -n $(flag --simd "$@") ]] || grep -qs simd "$config"; then
  settings+=(-DRINGLET_AVX2=ON -DRINGLET_AVX512=ON)
elif grep -qw avx512vl /proc/cpuinfo; then
  settings+=(-DRINGLET_AVX512=ON)
else
  settings+=(-DRINGLET_AVX2=ON)
fi
# A file of flags, weights or a checkpoint may name an exported model too.
[[ ! $* =~ \.pt2|--(config|init|resume|ckpt) ]] || settings+=(-DRINGLET_EXPORTED=ON)
if [[ $device == sim ]]; then
  settings+=(-DRINGLET_SIM=ON)
elif [[ $device == cuda ]] || { [[ $device != cpu ]] && gpu_expected; }; then
  settings+=(-DRINGLET_CUDA=ON)
  for gpu in $(nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null | grep -xE '[0-9]+\.[0-9]'); do
    settings+=("-DRINGLET_GPU_SM_${gpu/./}=ON")
  done
fi

RINGLET_PRESET=run "$root/scripts/build.sh" "${settings[@]}" mnist_ddp
exec "$root/build-run/bin/mnist_ddp" "$@"
