// The IDX format: two zero bytes, the element type, the number of dimensions, their sizes, and the elements.
// Everything is big-endian.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <future>
#include <map>

#include <ringlet/core/error.hpp>
#include <ringlet/core/file.hpp>
#include <ringlet/data/bytes.hpp>
#include <ringlet/data/encoding.hpp>
#include <ringlet/data/mnist.hpp>
#include <ringlet/data/readers/arrays.hpp>
#include <ringlet/data/readers/idx_files.hpp>

namespace ringlet {
namespace {

template <class T>
double big_endian(const uint8_t* array, int64_t index) {
  std::array<uint8_t, sizeof(T)> bytes{};
  std::reverse_copy(array + index * sizeof(T), array + (index + 1) * sizeof(T), bytes.begin());
  return std::bit_cast<T>(bytes);
}

struct ElementType {
  char code;
  int size;
  double (*load)(const uint8_t*, int64_t);
};

constexpr ElementType kTypes[] = {{8, 1, big_endian<uint8_t>},  {9, 1, big_endian<int8_t>},
                                  {11, 2, big_endian<int16_t>}, {12, 4, big_endian<int32_t>},
                                  {13, 4, big_endian<float>},   {14, 8, big_endian<double>}};

// Null if no IDX file begins so.
const ElementType* type_in(std::string_view start) {
  if (start.size() < 4 || start[0] != 0 || start[1] != 0 || start[3] == 0) return nullptr;
  const auto* type = std::ranges::find(kTypes, start[2], &ElementType::code);
  return type == std::end(kTypes) ? nullptr : type;
}

Array read_array(const std::string& path) {
  Array array{.name = path};
  const ElementType* type = nullptr;
  size_t header_size = 0;
  double promised = 0;  // a double cannot wrap around
  const Bytes content = read_content(path, [&](std::string_view start) {
    type = type_in(start);
    if (type == nullptr) fail<InputError>("{} is not an IDX file: it is {}", path, describe_content(start));
    const auto* header = reinterpret_cast<const uint8_t*>(start.data());
    header_size = 4 + 4 * size_t{header[3]};
    if (start.size() < header_size) fail<InputError>("{} is cut short: it ends inside its header", path);
    promised = type->size;
    for (int dimension = 0; dimension < header[3]; ++dimension) {
      const double size = big_endian<uint32_t>(header + 4, dimension);
      if (size == 0 || size > INT32_MAX) {
        fail<InputError>("{} holds nothing usable: its header gives a size of {:.0f}", path, size);
      }
      array.sizes.push_back(static_cast<int64_t>(size));
      promised *= size;
    }
    return static_cast<double>(header_size) + promised;
  });
  const double held = static_cast<double>(content.size) - static_cast<double>(header_size);
  if (promised != held) {
    fail<InputError>("{} is {}: its header promises {:.0f} bytes of data, and it has {:.0f}", path,
                     promised > held ? "cut short" : "too long", promised, held);
  }
  const std::shared_ptr<uint8_t> elements(content.memory, content.data() + header_size);
  array.at = [elements, load = type->load](int64_t index) { return load(elements.get(), index); };
  if (type == &kTypes[0]) array.bytes = elements;
  array.checksum = content.checksum_after(header_size);
  return array;
}

// Whether its header promises grey images of at most so many bytes. Whoever reads a damaged file says why.
bool is_small(const Path& images, double most_bytes) try {
  const std::string start = start_of_content(images);
  const ElementType* type = type_in(start);
  if (type == nullptr || start[3] != 3 || start.size() < 16) return false;
  const auto size = [&](int dimension) {
    return big_endian<uint32_t>(reinterpret_cast<const uint8_t*>(start.data()) + 4, dimension);
  };
  return size(0) * size(1) * size(2) * type->size <= most_bytes;
} catch (const InputError&) {
  return false;
}

// Unpacking takes most of a small run's start, so a spare thread does a share. A large file waits for its
// turn, since only then is it known how much memory is left.
std::future<Array> start_reading(const Path& path, bool has_spare_thread) {
  const bool starts_now = has_spare_thread && is_small(path, 16 << 20);
  return std::async(starts_now ? std::launch::async : std::launch::deferred, read_array, path.string());
}

Part part_of(Split split, const Array& array, Reading& reading) {
  Part part{.split = split, .path = array.name, .rows = images_of(array, reading)};
  if (part.rows->pixels == array.bytes) part.rows_checksum = array.checksum;
  return part;
}

Part read_pair(Split split, const IdxPair& pair, std::future<Array> images, Reading& reading) {
  if (pair.images.empty() || (pair.labels.empty() && !reading.predicts)) {
    fail<InputError>("{} has no file of {} beside it",
                     (pair.images.empty() ? pair.labels : pair.images).string(),
                     pair.images.empty() ? "images" : "labels");
  }
  Part part = part_of(split, images.get(), reading);
  if (reading.predicts) return part;
  const Array labels = read_array(pair.labels);
  // QMNIST's labels have eight columns, of which the first is the class.
  if (labels.sizes.size() > 2 || (labels.sizes.size() == 2 && labels.sizes[1] != 1 && labels.sizes[1] != 8)) {
    fail<InputError>("{} holds an array of [{}], not one label for each image", labels.name,
                     fmt::join(labels.sizes, ", "));
  }
  if (labels.sizes[0] != part.size()) {
    fail<InputError>("{} has {} images, but {} has {} labels", pair.images.string(), part.size(), labels.name,
                     labels.sizes[0]);
  }
  part.labels.numbers = labels_of(labels);
  return part;
}

}  // namespace

bool is_small_idx_set(const std::string& path) {
  constexpr double kMnistBytes = 60000.0 * 28 * 28;
  const std::optional<IdxSet> set = find_idx_set(path);
  return set && set->contains(Split::train) && set->at(Split::train).whole() &&
         is_small(set->at(Split::train).images, kMnistBytes);
}

Parts read_idx_set(const Path& path, Reading& reading) {
  const std::optional<IdxSet> set = find_idx_set(path);
  if (reading.predicts && is_file(path)) {
    if (!set && type_in(TextReader(path).peek()) == nullptr) return {};
    return {part_of(Split::train, read_array(path), reading)};
  }
  std::map<Split, std::future<Array>> images;
  for (const auto& [split, pair] : set.value_or(IdxSet())) {
    if (split == Split::validation && reading.is_format_1()) continue;
    images.emplace(split, start_reading(pair.images, !images.empty() && reading.options.threads > 1));
  }
  Parts parts;
  for (auto& [split, array] : images)
    parts.push_back(read_pair(split, set->at(split), std::move(array), reading));
  return parts;
}

}  // namespace ringlet
