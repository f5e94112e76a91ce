#include <ringlet/io/common.hpp>

#include <algorithm>

#include <ringlet/core/layout.hpp>
#include <ringlet/core/memory_limit.hpp>
#include <ringlet/core/ops.hpp>

namespace ringlet {
namespace {

using Consume = std::function<void(std::string_view)>;

template <class T>
void pieces_of(const Tensor& tensor, const Consume& consume) {
  // Where the layout is not the file's, a piece is made of whole slices of the first dimension.
  constexpr int64_t kPiece = 1 << 18;
  const Tensor whole =
      lies_in(row_major(tensor.shape().rank()), tensor) ? reshape(tensor.detach(), -1) : tensor.detach();
  const int64_t step = std::max<int64_t>(1, kPiece / whole.shape().with(0, 1).count());
  for (int64_t first = 0; first < whole.size(0); first += step) {
    const std::vector<T> values = slice(whole, 0, first, first + step).values<T>();
    consume({reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)});
  }
}

}  // namespace

std::optional<int64_t> byte_count(size_t element_size, std::span<const int64_t> shape) {
  auto count = static_cast<int64_t>(element_size);
  for (const int64_t size : shape) {
    if (size < 0 || __builtin_mul_overflow(count, size, &count)) return std::nullopt;
  }
  return count;
}

std::vector<std::byte> read_bytes(const InputFile& file, uint64_t offset, uint64_t count) {
  require_memory(static_cast<double>(count), file.path());
  std::vector<std::byte> bytes(count);
  file.read(offset, bytes);
  return bytes;
}

std::byte* gather(const std::byte* from, size_t element_size, std::span<const int64_t> shape,
                  std::span<const int64_t> strides, std::byte* to) {
  if (shape.empty()) return std::copy_n(from, element_size, to);
  for (int64_t index = 0; index < shape[0]; ++index) {
    to = gather(from + index * strides[0], element_size, shape.subspan(1), strides.subspan(1), to);
  }
  return to;
}

float from_half(uint16_t bits) {
  const uint32_t sign = (bits & 0x8000U) << 16, magnitude = (bits & 0x7fffU) << 13;
  constexpr uint32_t kHalfInfinity = 0x7c00U << 13, kInfinity = 0x7f800000U;
  if (magnitude >= kHalfInfinity) return std::bit_cast<float>(sign | kInfinity | magnitude);
  // The exponent's bias grows from 15 to 127. Multiplying does that for subnormal numbers too.
  return std::bit_cast<float>(sign | magnitude) * 0x1p112F;
}

void for_each_piece(const Tensor& tensor, const Consume& consume) {
  // In the order of DType.
  constexpr void (*kByType[])(const Tensor&, const Consume&) = {pieces_of<float>, pieces_of<int32_t>,
                                                                pieces_of<uint8_t>, pieces_of<int64_t>};
  kByType[static_cast<int>(tensor.dtype())](tensor, consume);
}

}  // namespace ringlet
