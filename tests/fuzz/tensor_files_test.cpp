#include <doctest/doctest.h>

#include <ringlet/core/file.hpp>
#include <ringlet/io/tensor_file.hpp>
#include <tests/support/scratch_folder.hpp>

namespace ringlet {
namespace {

using Floats = std::vector<float>;

const std::string kSeeds[] = {"zip.pth",      "protocol5.pth", "old.pth",
                              "deflated.pth", "tar.pth",       "tensors.safetensors"};

std::string seed_path(const std::string& name) { return RINGLET_FUZZ_FOLDER "/seeds/" + name; }

// A file in the old format, of which only the content's pickle matters.
std::string old_file(const std::string& content) {
  return read_file(seed_path("old.pth")).substr(0, 15) + "N.N." + content + ".].";
}

TEST_CASE("the seeds hold what PyTorch put in") {
  for (const std::string& name : kSeeds) {
    INFO(name);
    const auto tensors = read_tensor_file(seed_path(name)).tensors;
    REQUIRE(tensors.size() == 5);
    CHECK(tensors.at("state_dict.dense").floats() == Floats{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11});
    CHECK(tensors.at("state_dict.strided").floats() == Floats{1, 5, 9, 2, 6, 10, 3, 7, 11});
    CHECK(tensors.at("state_dict.half").floats() == Floats{0, 0.25, 0.5});
    CHECK(tensors.at("state_dict.count").floats() == Floats{7});
    CHECK(tensors.at("state_dict.empty").shape == std::vector<int64_t>{0, 2});
  }
}

TEST_CASE("a file cut at any place is refused") {
  const ScratchFolder folder;
  for (const std::string& name : kSeeds) {
    const std::string whole = read_file(seed_path(name));
    const size_t needed =
        whole.size() - (name == "tar.pth" ? 512 : 0);  // one of its two empty blocks will do
    for (size_t length = 0; length < needed; length += 7) {
      INFO(name, " cut to ", length);
      CHECK_THROWS_AS(read_tensor_file(folder.write(name, whole.substr(0, length))), InputError);
    }
  }
}

TEST_CASE("small files that describe vast structures end quickly") {
  const ScratchFolder folder;
  const auto read = [&](const std::string& bytes) { return read_tensor_file(folder.write("file", bytes)); };
  const doctest::Contains refusal("nests too many values");

  const std::string list_that_holds_itself = "]q\1h\1a";
  CHECK(read(old_file(list_that_holds_itself)).tensors.empty());
  CHECK_THROWS_WITH(read(old_file("N" + std::string(100'000, '\x85'))), refusal);

  // Each of 40 tuples holds the one before 200 times.
  std::string branching = "N";
  for (int level = 0; level < 40; ++level) {
    branching += "q\1(";
    for (int branch = 0; branch < 200; ++branch) branching += "h\1";
    branching += "t";
  }
  CHECK_THROWS_WITH(read(old_file(branching)), refusal);

  const std::string header = R"({"w":)" + std::string(50'000, '[') + std::string(50'000, ']') + "}";
  const uint64_t length = header.size();
  CHECK_THROWS_AS(read(std::string(reinterpret_cast<const char*>(&length), sizeof length) + header),
                  InputError);
}

}  // namespace
}  // namespace ringlet
