// Finds out, without CUDA, whether the user has reason to expect a GPU.
#pragma once

#include <glob.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <string>
#include <string_view>

namespace ringlet {

// By its driver's device file (WSL has none), or on the PCI bus, where it shows even with no driver.
inline bool has_nvidia_gpu(const std::string& root = "") {
  for (const char* file : {"/dev/nvidiactl", "/usr/lib/wsl/lib/libcuda.so.1"}) {
    if (access((root + file).c_str(), F_OK) == 0) return true;
  }
  bool found = false;
  glob_t devices{};
  glob((root + "/sys/bus/pci/devices/*").c_str(), 0, nullptr, &devices);
  for (size_t i = 0; i < devices.gl_pathc && !found; ++i) {
    const std::string device = devices.gl_pathv[i];
    std::string vendor, kind;
    std::ifstream(device + "/vendor") >> vendor;
    if (vendor != "0x10de") continue;
    std::ifstream(device + "/class") >> kind;
    found = kind.starts_with("0x03");  // a display or 3D controller, not a bridge or a sound chip
  }
  globfree(&devices);
  return found;
}

// An empty CUDA_VISIBLE_DEVICES, or -1, is how people ask for no GPU.
inline bool gpu_expected() {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  const bool hidden = visible != nullptr && (*visible == '\0' || std::string_view(visible).starts_with('-'));
  return !hidden && has_nvidia_gpu();
}

}  // namespace ringlet
