// A GPU that cannot be used is reported with what to do about it.
#include <filesystem>
#include <fstream>

#include <ringlet/cuda/presence.hpp>
#include <ringlet/cuda/survey.hpp>
#include <tests/cuda/support.hpp>
#include <tests/support/scratch_folder.hpp>

namespace ringlet::RINGLET_GPU {
namespace {

namespace fs = std::filesystem;

TEST_CASE("each way in which CUDA fails to start has its remedy") {
  check_mentions(explain_startup_error(cudaErrorInsufficientDriver), "install version 580");
  check_mentions(explain_startup_error(cudaErrorStubLibrary), "LD_LIBRARY_PATH");
  check_mentions(explain_startup_error(cudaErrorSystemDriverMismatch), "reboot");
  check_mentions(explain_startup_error(cudaErrorNoDevice), "CUDA_VISIBLE_DEVICES");
  check_mentions(explain_startup_error(cudaErrorDevicesUnavailable), "exclusive mode");
  check_mentions(explain_startup_error(cudaErrorMemoryAllocation), "no memory left");
  check_mentions(explain_startup_error(cudaErrorInitializationError), "nvidia-smi");
}

TEST_CASE("a GPU that does not exist is the user's mistake") {
  on_gpu([](Backend&) {
    check_mentions(message_of<InputError>([] { make_backend({.gpu = 99}); }), "there is no GPU 99");
  });
}

TEST_CASE("a GPU is noticed by its driver, or on the bus when it has none") {
  const ScratchFolder folder;
  const fs::path root = folder.path();
  const auto write = [&](const fs::path& file, const char* text) {
    fs::create_directories((root / file).parent_path());
    std::ofstream(root / file) << text << '\n';
  };
  const auto plug_in = [&](const char* slot, const char* vendor, const char* kind) {
    write(fs::path("sys/bus/pci/devices") / slot / "vendor", vendor);
    write(fs::path("sys/bus/pci/devices") / slot / "class", kind);
  };

  CHECK_FALSE(has_nvidia_gpu(root));
  plug_in("another maker's GPU", "0x8086", "0x030000");
  plug_in("NVIDIA's sound chip", "0x10de", "0x040300");
  CHECK_FALSE(has_nvidia_gpu(root));
  SUBCASE("the bus") { plug_in("NVIDIA's GPU", "0x10de", "0x030200"); }
  SUBCASE("the driver") { write("dev/nvidiactl", ""); }
  SUBCASE("WSL") { write("usr/lib/wsl/lib/libcuda.so.1", ""); }
  CHECK(has_nvidia_gpu(root));
}

}  // namespace
}  // namespace ringlet::RINGLET_GPU
