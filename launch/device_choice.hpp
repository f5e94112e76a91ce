// From the flags to a device, a Backend on it, and the kind of process group.
#pragma once

#include <memory>
#include <string>

#include <ringlet/core/backend.hpp>
#include <ringlet/launch/options.hpp>

namespace ringlet {

struct DeviceChoice {
  Device device = Device::cpu;
  int gpus = 0;
  std::string problem;  // with a GPU that is there but cannot be used
};

// Settles --device auto. Throws an InputError for flags that do not fit the device.
DeviceChoice choose_device(LaunchOptions& options);

// Throws an InputError if the ranks outnumber the GPUs without --share-gpu.
void require_gpus(const DeviceChoice& choice, int ranks, const LaunchOptions& options);

// Settles --simd auto. --threads must have been settled.
std::unique_ptr<Backend> open_device(Device device, int gpu, LaunchOptions& options);

// Settles --backend auto, and throws an InputError if the backend cannot serve these ranks.
void choose_backend(Device device, bool one_host, LaunchOptions& options);

}  // namespace ringlet
