// Only a library that the driver can run is opened.
#include <cuda.h>
#include <dlfcn.h>
#include <doctest/doctest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include <ringlet/core/cuda_version.hpp>
#include <ringlet/core/error.hpp>
#include <tests/support/scratch_folder.hpp>

namespace ringlet {
namespace {

namespace fs = std::filesystem;

constexpr int kToolkit = CUDA_VERSION / 1000;

void install_driver(const char* version) {
  REQUIRE(dlopen(RINGLET_DRIVER_DOUBLE, RTLD_NOW) != nullptr);
  setenv("DRIVER_CUDA", version, 1);
}

// Any library will do, with NCCL's banner behind it.
void install_nccl(const fs::path& root, const char* cuda) {
  fs::create_directories(root / "lib");
  fs::copy_file(RINGLET_CUDNN_DOUBLE, root / "lib/libbanner.so");
  std::ofstream(root / "lib/libbanner.so", std::ios::app) << '\0' << "NCCL version 2.28.9+cuda" << cuda;
}

TEST_CASE("the first copy that the driver supports is taken, and a refusal says why") {
  const ScratchFolder folder;
  const fs::path root = folder.path();
  install_nccl(root / "new", "13.0");
  install_nccl(root / "old", "12.9");
  setenv("CUDA_HOME", (root / "new").c_str(), 1);
  setenv("CUDA_PATH", (root / "old").c_str(), 1);
  const auto open = [] {
    return SharedLibrary("libbanner.so", "",
                         [](const SharedLibrary& copy) { return driver_objection(cuda_of_nccl(copy)); })
        .path();
  };

  install_driver("11080");
  CHECK_THROWS_WITH(open(), doctest::Contains("built for CUDA 12, and the driver supports only CUDA 11"));
  install_driver("12020");
  CHECK(open() == root / "old/lib/libbanner.so");
  CHECK(wheel_of("cublas") == "nvidia-cublas-cu12");
  install_driver("13000");
  CHECK(open() == root / "new/lib/libbanner.so");
  CHECK(wheel_of("cublas") == "nvidia-cublas");
  CHECK(wheel_of("nccl") == "nvidia-nccl-cu13");
  unsetenv("DRIVER_CUDA");
  CHECK(driver_objection(99).empty());
}

TEST_CASE("cuDNN says which CUDA it was built for") {
  CHECK(cuda_of_cudnn({RINGLET_CUDNN_DOUBLE, ""}) == kToolkit);
}

#if defined(RINGLET_REAL_NCCL) && defined(RINGLET_REAL_CUDNN)
TEST_CASE("so do NVIDIA's own libraries, and asking loads nothing more") {
  CHECK(cuda_of_nccl({RINGLET_REAL_NCCL, ""}) == kToolkit);
  CHECK(cuda_of_cudnn({RINGLET_REAL_CUDNN, ""}) == kToolkit);
  CHECK(dlopen("libcudnn_graph.so.9", RTLD_NOW | RTLD_NOLOAD) == nullptr);
}
#endif

}  // namespace
}  // namespace ringlet
