#include <doctest/doctest.h>
#include <libdeflate.h>

#include <ringlet/data/dataset.hpp>
#include <tests/fuzz/mutate.hpp>
#include <tests/support/scratch_folder.hpp>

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

TEST_CASE("mutants of IDX files give a sound data set or are refused") {
  const std::string images = idx_file(8, 1, {3, 2, 2}), labels = idx_file(8, 1, {3});
  const std::pair<std::string, std::string> kSeeds[] = {{"images-idx3", images},
                                                        {"images-idx3", gzipped(images)},
                                                        {"images-idx3", idx_file(13, 4, {3, 2, 2})},
                                                        {"labels-idx1", labels},
                                                        {"labels-idx1", idx_file(12, 4, {3})}};
  for (const auto& [part, seed] : kSeeds) {
    const ScratchFolder folder;
    for (const std::string half : {"train", "t10k"}) {
      folder.write(half + "-images-idx3-ubyte", images);
      folder.write(half + "-labels-idx1-ubyte", labels);
    }
    fuzz(seed, [&, name = "train-" + part + "-ubyte"](const std::string& mutant) {
      folder.write(name, mutant);
      const DataSplits data = load_images(folder.path());
      for (const Sample& sample : data.train.samples) {
        REQUIRE(sample.label >= 0);
        REQUIRE(sample.label < std::ssize(data.classes));
      }
    });
  }
}

}  // namespace
}  // namespace ringlet
