#include <libdeflate.h>

#include <ringlet/data/readers/readers.hpp>
#include <tests/fuzz/target.hpp>

namespace ringlet {
namespace {

// Few elements, so that many mutations fall into the header. Each is 0 but for its last byte.
std::string idx_file(char type, int element_bytes, const std::vector<char>& sizes) {
  std::string file = {0, 0, type, static_cast<char>(sizes.size())};
  int count = 1;
  for (const char size : sizes) {
    file += {0, 0, 0, size};
    count *= size;
  }
  for (int index = 0; index < count; ++index) {
    file += std::string(element_bytes - 1, 0) + static_cast<char>(index % 3);
  }
  return file;
}

std::string gzipped(const std::string& bytes) {
  libdeflate_compressor* compressor = libdeflate_alloc_compressor(6);
  std::string packed(bytes.size() + 100, 0);
  packed.resize(
      libdeflate_gzip_compress(compressor, bytes.data(), bytes.size(), packed.data(), packed.size()));
  libdeflate_free_compressor(compressor);
  return packed;
}

// An input is the training images, up to this mark, and then their labels.
constexpr std::string_view kMark = "LABELS";
const std::string kImages = idx_file(8, 1, {3, 2, 2}), kLabels = idx_file(8, 1, {3});

void read_idx(const std::string& bytes) {
  const size_t mark = std::min(bytes.find(kMark), bytes.size());
  const std::vector<NamedBytes> files = {
      {"train-images-idx3-ubyte", bytes.substr(0, mark)},
      {"train-labels-idx1-ubyte", mark < bytes.size() ? bytes.substr(mark + kMark.size()) : kLabels},
      {"t10k-images-idx3-ubyte", kImages},
      {"t10k-labels-idx1-ubyte", kLabels}};
  with_files(files, [](const std::string& folder) {
    Reading reading;
    const DataSplits data = assemble(read_idx_set(folder, reading), reading);
    for (const Sample& sample : data.train.samples) {
      expect(sample.label >= 0 && sample.label < std::ssize(data.classes), "a label is no class");
    }
  });
}

FuzzTarget::Seeds seeds() {
  const std::string mark(kMark);
  return {kImages + mark + kLabels, gzipped(kImages),
          idx_file(13, 4, {3, 2, 2}) + mark + idx_file(12, 4, {3})};
}

const FuzzTarget kIdx("idx", seeds, read_idx);

}  // namespace
}  // namespace ringlet
