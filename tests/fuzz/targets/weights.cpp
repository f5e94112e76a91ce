#include <ringlet/io/common.hpp>
#include <tests/fuzz/target.hpp>

namespace ringlet {
namespace {

void read_all_tensors(const std::string& bytes) {
  with_files({{"weights", bytes}}, [](const std::string& folder) {
    int64_t budget = 1 << 22;  // many views may repeat one storage, and reading them all would only take time
    for (const auto& [name, tensor] : read_tensor_file(folder + "/weights").tensors) {
      const std::optional<int64_t> count = byte_count(1, tensor.shape);
      expect(count.has_value(), "a shape overflows");
      budget -= *count;
      if (budget < 0) return;
      expect(std::ssize(tensor.floats()) == count, "a tensor has another size than its shape");
    }
  });
}

const FuzzTarget kTorch(
    "torch", [] { return seed_files({"zip.pth", "protocol5.pth", "old.pth", "deflated.pth", "tar.pth"}); },
    read_all_tensors);

const FuzzTarget kSafetensors(
    "safetensors", [] { return seed_files({"tensors.safetensors", "ringlet.safetensors"}); },
    read_all_tensors);

}  // namespace
}  // namespace ringlet
