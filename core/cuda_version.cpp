#include <ringlet/core/cuda_version.hpp>

#include <dlfcn.h>
#include <fmt/core.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>

namespace ringlet {
namespace {

constexpr int kPerMajor = 1000;  // NVIDIA writes 12.4 as 12040

}  // namespace

int cuda_of_driver() {
  void* const driver = dlopen("libcuda.so.1", RTLD_NOW);
  if (driver == nullptr) return 0;
  const auto get_version = reinterpret_cast<int (*)(int*)>(dlsym(driver, "cuDriverGetVersion"));
  int version = 0;
  return get_version != nullptr && get_version(&version) == 0 ? version / kPerMajor : 0;
}

// No function tells, but its banner does: "NCCL version 2.28.9+cuda13.0".
int cuda_of_nccl(const SharedLibrary& library) {
  std::ifstream file(library.path(), std::ios::binary);
  for (std::string text; std::getline(file, text, '\0');) {
    const size_t at = text.find("+cuda");
    if (at != std::string::npos && text.find("NCCL version ") < at) {
      return static_cast<int>(std::strtol(&text[at + 5], nullptr, 10));
    }
  }
  return 0;
}

// A child asks, since the call loads libcudnn_graph for good, and another cuDNN would then be given that one.
int cuda_of_cudnn(const SharedLibrary& library) {
  const auto get_version = library.function<size_t()>("cudnnGetCudartVersion");
  const pid_t child = fork();
  if (child == 0) _exit(static_cast<int>(get_version() / kPerMajor));
  int status = 0;
  return child > 0 && waitpid(child, &status, 0) == child && WIFEXITED(status) ? WEXITSTATUS(status) : 0;
}

std::string driver_objection(int cuda) {
  const int supported = cuda_of_driver();
  if (supported == 0 || cuda <= supported) return "";
  return fmt::format("it was built for CUDA {}, and the driver supports only CUDA {}", cuda, supported);
}

std::string wheel_of(const std::string& library) {
  if (cuda_of_driver() == 12) return fmt::format("nvidia-{}-cu12", library);
  return library == "cublas" ? "nvidia-cublas" : fmt::format("nvidia-{}-cu13", library);
}

}  // namespace ringlet
