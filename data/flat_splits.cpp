#include <ringlet/data/flat_splits.hpp>

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

namespace ringlet {
namespace {

using Write = std::function<void(size_t, std::string_view)>;

enum class Kind { none, as_before, packed, mixed };

// Images of several sizes that lie in memory which is not their own.
struct MappedImages : Images {
  ImageView get(int64_t index, Image& /*scratch*/) const override { return views[index]; }

  std::vector<ImageView> views;
  std::shared_ptr<uint8_t> memory;
};

// Gives back the whole pages among these bytes.
void release(uint8_t* bytes, size_t count) {
  const auto page = static_cast<size_t>(getpagesize());
  const size_t lead = (page - reinterpret_cast<uintptr_t>(bytes) % page) % page;
  if (count > lead) madvise(bytes + lead, (count - lead) / page * page, MADV_DONTNEED);
}

// Without `write` it only counts.
class Writer {
 public:
  explicit Writer(Write write = {}) : write_(std::move(write)) {}
  size_t size() const { return offset_; }

  void bytes(const void* start, size_t count) {
    if (write_ && count > 0) write_(offset_, {static_cast<const char*>(start), count});
    offset_ += count;
  }

  void images(const std::shared_ptr<const Images>& images, bool is_last_owner) {
    const auto* packed = dynamic_cast<const PackedImages*>(images.get());
    const auto* mixed = dynamic_cast<const MixedImages*>(images.get());
    const bool repeats = std::exchange(before_, images.get()) == images.get();
    plain(!images ? Kind::none : repeats ? Kind::as_before : packed != nullptr ? Kind::packed : Kind::mixed);
    if (repeats) return;
    if (packed != nullptr) write_packed(*packed, is_last_owner && packed->pixels.use_count() == 1);
    if (mixed == nullptr) return;
    plain(mixed->images.size());
    for (const Image& image : mixed->images) {
      plain(image.size);
      bytes(image.pixels.data(), image.size.bytes());
    }
  }

  template <class T>
  void plain(const T& value) {
    bytes(&value, sizeof value);
  }
  template <class List>
  size_t length_of(const List& list) {
    plain(list.size());
    return list.size();
  }

 private:
  void write_packed(const PackedImages& packed, bool frees) {
    constexpr size_t kAtOnce = 8 << 20;
    plain(packed.size);
    plain(packed.count);
    const auto total = static_cast<size_t>(packed.count * packed.size.bytes());
    for (size_t start = 0; start < total; start += kAtOnce) {
      bytes(packed.at(0) + start, std::min(kAtOnce, total - start));
      if (write_ && frees) release(packed.at(0) + start, std::min(kAtOnce, total - start));
    }
  }

  Write write_;
  size_t offset_ = 0;
  const Images* before_ = nullptr;
};

class Reader {
 public:
  explicit Reader(std::shared_ptr<uint8_t> memory) : memory_(std::move(memory)), next_(memory_.get()) {}

  void bytes(void* start, size_t count) {
    if (count > 0) std::memcpy(start, skip(count), count);
  }

  void images(std::shared_ptr<const Images>& images, bool /*is_last_owner*/) {
    const auto kind = take<Kind>();
    if (kind == Kind::none) before_ = nullptr;
    if (kind == Kind::packed) before_ = read_packed();
    if (kind == Kind::mixed) before_ = read_mixed();
    images = before_;
  }

  template <class T>
  void plain(T& value) {
    static_assert(std::is_trivially_copyable_v<T>);
    bytes(&value, sizeof value);
  }
  template <class List>
  size_t length_of(List& list) {
    list.resize(take<size_t>());
    return list.size();
  }

 private:
  uint8_t* skip(size_t count) { return std::exchange(next_, next_ + count); }
  template <class T>
  T take() {
    T value{};
    plain(value);
    return value;
  }

  std::shared_ptr<const Images> read_packed() {
    const auto size = take<ImageSize>();
    const auto count = take<int64_t>();
    return std::make_shared<PackedImages>(size, count,
                                          std::shared_ptr<uint8_t>(memory_, skip(count * size.bytes())));
  }

  std::shared_ptr<const Images> read_mixed() {
    const auto images = std::make_shared<MappedImages>();
    images->memory = memory_;
    length_of(images->views);
    for (ImageView& view : images->views) {
      plain(view.size);
      view.pixels = skip(view.size.bytes());
    }
    return images;
  }

  std::shared_ptr<uint8_t> memory_;
  uint8_t* next_;
  std::shared_ptr<const Images> before_;
};

// One order for both directions. The binding stops compiling when DataSplits gets another field.
template <class Stream, class Splits>
void transfer(Stream& stream, Splits& data) {
  auto& [train, validation, test, classes, mixed_sizes, known, origin, fingerprint, scored_fingerprint, rules,
         corrections, notices] = data;
  const auto elements = [&](auto& list) {
    const size_t length = stream.length_of(list);
    stream.bytes(list.data(), length * sizeof(list[0]));
  };
  const std::array sets = {&train, &validation, &test};
  for (auto* set : sets) {
    const auto holders = std::ranges::count(sets, set->images, &Dataset::images);
    // Images that the first and the last set share are written twice, so they must stay.
    stream.images(set->images, set->images.use_count() == holders && holders != 2);
    elements(set->samples);
    stream.plain(set->preprocessing);
  }
  for (auto* texts : {&classes, &corrections, &notices}) {
    stream.length_of(*texts);
    for (auto& text : *texts) elements(text);
  }
  for (auto* text : {&origin, &fingerprint, &scored_fingerprint}) elements(*text);
  stream.plain(mixed_sizes);
  stream.plain(known);
  stream.plain(rules);
}

}  // namespace

bool lies_in_memory(const DataSplits& data) {
  return std::ranges::all_of(std::array{&data.train, &data.validation, &data.test}, [](const Dataset* set) {
    const Images* images = set->images.get();
    return images == nullptr || dynamic_cast<const PackedImages*>(images) != nullptr ||
           dynamic_cast<const MixedImages*>(images) != nullptr;
  });
}

size_t flat_size(const DataSplits& data) {
  Writer counter;
  transfer(counter, data);
  return counter.size();
}

void flatten(DataSplits data, const Write& write) {
  Writer writer(write);
  transfer(writer, data);
}

DataSplits splits_from(const std::shared_ptr<uint8_t>& bytes) {
  DataSplits data;
  Reader reader(bytes);
  transfer(reader, data);
  return data;
}

}  // namespace ringlet
