// tests/end_to_end and tests/parity have the forms that people save. This has what only the library shows.
#include <doctest/doctest.h>
#include <zlib.h>

#include <algorithm>

#include <ringlet/core/error.hpp>
#include <ringlet/core/random.hpp>
#include <ringlet/data/dataset.hpp>
#include <tests/support/scratch_folder.hpp>

namespace ringlet {
namespace {

TEST_CASE("a damaged pixel CSV is read with a label for each image, or refused") {
  constexpr std::string_view kLetters = "0199,,,;\n\r\". #-ex";
  const ScratchFolder folder;
  Random random({3});
  int read = 0, refused = 0;
  for (int trial = 0; trial < 1000; ++trial) {
    std::string text = trial % 2 == 0 ? "label,p0,p1,p2,p3\n" : "";
    text += "1,0,255,3,4\n0,5,6,7,8\n2,0,0,1,0\n";
    for (int change = 0; change <= trial % 3; ++change) {
      text.replace(random.below(std::ssize(text)), random.below(4), random.below(3),
                   kLetters[random.below(kLetters.size())]);
    }
    CAPTURE(text);
    try {
      const DataSplits data = read_splits(folder.write("damaged.csv", text));
      CHECK(data.train.preprocessing.size == ImageSize{1, 2, 2});
      CHECK(std::ranges::max(data.train.samples, {}, &Sample::label).label < std::ssize(data.classes));
      ++read;
    } catch (const InputError&) {
      ++refused;
    }
  }
  CHECK(read > 100);
  CHECK(refused > 100);
}

std::vector<int> first_pixels(const Dataset& set) {
  Image scratch;
  const ImageView image = set.images->get(set.samples.front().image, scratch);
  return {image.pixels, image.pixels + image.size.bytes()};
}

ReadOptions with_stored(const ReadingRules& rules) {
  return {.rules = ReadingRules::from_json(rules.to_json(), "saved")};
}

TEST_CASE("a validation set and a test set are both read, and format 1 keeps the one that it scored") {
  const ScratchFolder folder;
  folder.write("train.csv", "0,1,2,3,4\n1,5,6,7,8\n");
  folder.write("val.csv", "0,11,12,13,14\n");
  folder.write("test.csv", "1,21,22,23,24\n");
  const DataSplits data = read_splits(folder.path(), with_stored({.label_is_last = false}));
  CHECK(first_pixels(data.validation) == std::vector{11, 12, 13, 14});
  CHECK(first_pixels(data.test) == std::vector{21, 22, 23, 24});

  const DataSplits old = read_splits(folder.path(), with_stored(ReadingRules::of_format_1({})));
  CHECK(old.validation.size() == 0);
  CHECK(first_pixels(old.test) == std::vector{21, 22, 23, 24});
  CHECK(old.fingerprint == data.fingerprint);
  CHECK(old.scored_fingerprint != data.scored_fingerprint);
}

TEST_CASE("format 1 keeps its classes: a split among them, both forms of a name, and no broken link") {
  const ScratchFolder folder;
  for (const std::string name : {"e\u0301", "\u00e9", "z", "val/z"}) {
    std::filesystem::create_directories(folder / name);
    folder.write(name + "/0.pgm", "P2 1 1 255 7\n");
  }
  try {
    CHECK(read_splits(folder.path()).classes == std::vector<std::string>{"z", "\u00e9"});
  } catch (const InputError& error) {
    REQUIRE(std::string_view(error.what()).find("RINGLET_IMAGES is off") != std::string_view::npos);
    MESSAGE("skipped: this build decodes no pictures");
    return;
  }
  std::filesystem::create_symlink("not-mounted", folder / "wasp");
  const DataSplits old = read_splits(folder.path(), with_stored(ReadingRules::of_format_1({})));
  CHECK(old.classes == std::vector<std::string>{"e\u0301", "val", "z", "\u00e9"});
  CHECK(old.train.size() == 4);
}

TEST_CASE("stored rules treat rows alike whatever their file is called") {
  const ScratchFolder folder;
  const std::string rows = "label,p0,p1,p2,p3\n0,0,1,0,0\n1,5,6,7,8\n";
  const DataSplits emnist = read_splits(folder.write("emnist-digits.csv", rows));
  const DataSplits other = read_splits(folder.write("other.csv", rows));
  CHECK(first_pixels(emnist.train) == std::vector{0, 0, 1, 0});
  CHECK(first_pixels(other.train) == std::vector{0, 1, 0, 0});
  CHECK(first_pixels(read_inputs(emnist.origin, with_stored(other.rules)).images) == std::vector{0, 1, 0, 0});
  // By itself this row would seem to be black and white.
  const std::string dim = folder.write("dim.csv", "0,1,0,0\n");
  CHECK(first_pixels(read_inputs(dim, with_stored(emnist.rules)).images) == std::vector{0, 0, 1, 0});
  CHECK(first_pixels(read_inputs(dim).images) == std::vector{0, 255, 0, 0});
}

// Each piece becomes a gzip member of its own.
void write_packed(const std::string& path, std::string_view bytes, size_t piece) {
  for (size_t start = 0; start < bytes.size(); start += piece) {
    gzFile file = gzopen(path.c_str(), "ab");
    gzwrite(file, bytes.data() + start, std::min(piece, bytes.size() - start));
    gzclose(file);
  }
}

TEST_CASE("an IDX set has one fingerprint, however it is packed") {
  using namespace std::string_literals;
  const std::string grey = "\0\0\x08\x03\0\0\0\x02\0\0\0\x06\0\0\0\x06"s;
  const std::string planes = "\0\0\x08\x04\0\0\0\x02\0\0\0\x03\0\0\0\x02\0\0\0\x06"s;
  Random random({5});
  for (const auto& [prefix, header] : {std::pair(""s, grey), {"emnist-digits-"s, grey}, {""s, planes}}) {
    std::string images = header;
    for (int pixel = 0; pixel < 72; ++pixel) images += static_cast<char>(random.below(256));
    std::vector<std::string> fingerprints;
    for (const size_t piece : {0, 1000, 7, 50}) {
      const ScratchFolder folder;
      const std::string name = prefix + "train-images-idx3-ubyte";
      folder.write(prefix + "train-labels-idx1-ubyte", "\0\0\x08\x01\0\0\0\x02\0\x01"s);
      if (piece == 0) folder.write(name, images);
      if (piece > 0) write_packed(folder / (name + ".gz"), images, piece);
      fingerprints.push_back(read_splits(folder.path()).fingerprint);
      CHECK(fingerprints.back() == fingerprints.front());
    }
  }
}

TEST_CASE("the rules of format 1 follow from its sentences, and damaged rules name their file") {
  const ReadingRules rules =
      ReadingRules::of_format_1({"Pixels from -1 to 1.5 are scaled to bytes, 0 to 255.",
                                 "EMNIST stores its images transposed; they are turned upright."});
  CHECK(rules.row_scale == PixelScale{.low = -1, .high = 1.5});
  CHECK(rules.transposed == true);
  CHECK(with_stored(rules).rules == rules);
  CHECK_THROWS_WITH(ReadingRules::from_json("{}", "a.safetensors"), doctest::Contains("a.safetensors"));
  CHECK_THROWS_AS(with_stored({.deep_scale = PixelScale{.bits = 3}}), InputError);
}

}  // namespace
}  // namespace ringlet
