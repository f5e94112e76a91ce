#include <ringlet/data/readers/idx.hpp>

#include <algorithm>
#include <array>
#include <bit>
#include <limits>

#include <ringlet/core/error.hpp>
#include <ringlet/core/file.hpp>

namespace ringlet {
namespace {

enum IdxType : uint8_t { kU8 = 8, kI8 = 9, kI16 = 11, kI32 = 12, kF32 = 13, kF64 = 14 };

// 0 for an unknown type.
size_t element_size(uint8_t type) {
  constexpr size_t kSizes[] = {1, 1, 0, 2, 4, 4, 8};
  return type >= kU8 && type <= kF64 ? kSizes[type - kU8] : 0;
}

template <class T>
T big_endian(const uint8_t* array, int64_t index) {
  std::array<uint8_t, sizeof(T)> bytes;
  std::reverse_copy(array + index * sizeof(T), array + (index + 1) * sizeof(T), bytes.begin());
  return std::bit_cast<T>(bytes);
}

}  // namespace

IdxArray::IdxArray(Bytes content, const std::string& path) : content_(std::move(content)) {
  const uint8_t* start = content_.data();
  if (content_.size < 4 || start[0] != 0 || start[1] != 0 || element_size(start[2]) == 0 || start[3] == 0) {
    fail<InputError>("{} is not an IDX file: it is {}", path, describe_content(content_.text()));
  }
  type_ = start[2];
  const size_t header_size = 4 + 4 * size_t{start[3]};
  if (content_.size < header_size) fail<InputError>("{} is cut short: it ends inside its header", path);

  double promised = static_cast<double>(element_size(type_));  // a double cannot wrap around
  for (int dimension = 0; dimension < start[3]; ++dimension) {
    const int64_t size = big_endian<uint32_t>(start + 4, dimension);
    if (size == 0 || size > std::numeric_limits<int32_t>::max()) {
      fail<InputError>("{} holds nothing usable: its header gives a size of {}", path, size);
    }
    sizes_.push_back(size);
    promised *= static_cast<double>(size);
  }
  const size_t held = content_.size - header_size;
  if (promised != static_cast<double>(held)) {
    fail<InputError>("{} is {}: its header promises {:.0f} bytes of data, and it has {}", path,
                     promised > static_cast<double>(held) ? "cut short" : "too long", promised, held);
  }
  count_ = static_cast<int64_t>(held / element_size(type_));
  elements_ = content_.data() + header_size;
}

double IdxArray::operator[](int64_t index) const {
  switch (type_) {
    case kU8:
      return elements_[index];
    case kI8:
      return big_endian<int8_t>(elements_, index);
    case kI16:
      return big_endian<int16_t>(elements_, index);
    case kI32:
      return big_endian<int32_t>(elements_, index);
    case kF32:
      return big_endian<float>(elements_, index);
    default:
      return big_endian<double>(elements_, index);
  }
}

std::shared_ptr<uint8_t> IdxArray::bytes() const {
  return type_ == kU8 ? std::shared_ptr<uint8_t>(content_.memory, elements_) : nullptr;
}

}  // namespace ringlet
