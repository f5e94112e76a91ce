#include <doctest/doctest.h>

#include <cmath>
#include <cstring>

#include <ringlet/core/file.hpp>
#include <ringlet/core/random.hpp>
#include <ringlet/io/tensor_file.hpp>
#include <tests/support/on_cpu.hpp>
#include <tests/support/scratch_folder.hpp>

namespace ringlet {
namespace {

using doctest::Contains;

struct Files : OnCpu {
  TensorFile read(const std::string& header, std::string_view data) const {
    const uint64_t length = header.size();
    const std::string start(reinterpret_cast<const char*>(&length), sizeof length);
    return read_tensor_file(folder.write("file", start + header + std::string(data)));
  }

  ScratchFolder folder;
};

TEST_CASE_FIXTURE(Files, "every type, layout and name comes back as it was written") {
  Random random({1});
  const std::vector<NamedTensor> tensors = {
      {"bytes", Tensor::from<uint8_t>({1, 2, 255}, {3})},
      {"filters \"é\"\n", random.normal_tensor({70, 500, 3, 3})},  // written in two pieces
      {"flat", random.normal_tensor({300'001})},
      {"ids", Tensor::from<int32_t>({-1, 1 << 30}, {2, 1})},
      {"steps", Tensor::from<int64_t>({(int64_t{1} << 60) + 1}, {})},
      {"none", Tensor::empty({0, 3, 2, 2})}};
  const Metadata metadata = {{"classes", "[\"a\\b\", \"猫\"]"}, {"", ""}};
  write_safetensors(folder / "file", tensors, metadata);

  TensorFile file = read_tensor_file(folder / "file");
  CHECK(file.metadata.erase("ringlet.checksum") == 1);
  CHECK(file.metadata == metadata);
  CHECK(file.tensors.size() == tensors.size());
  for (const auto& [name, tensor] : tensors) {
    const StoredTensor& stored = file.tensors.at(name);
    const Tensor copy = Tensor::empty(Shape(stored.shape), tensor.dtype());
    stored.copy_to(copy);
    CHECK(copy.shape() == tensor.shape());
    CHECK(std::memcmp(copy.raw_data(), tensor.raw_data(), tensor.bytes()) == 0);
    if (tensor.dtype() == DType::f32) CHECK(stored.floats() == tensor.values());
  }
}

TEST_CASE_FIXTURE(Files, "a save that fails leaves the earlier file") {
  const NamedTensor one{"w", Tensor::full({1}, 1)};
  write_safetensors(folder / "file", {one});
  CHECK_THROWS_WITH(write_safetensors(folder / "file", {one, one}), Contains("a second 'w'"));
  CHECK(read_tensor_file(folder / "file").tensors.at("w").floats() == std::vector<float>{1});
}

TEST_CASE_FIXTURE(Files, "any flipped bit in a checkpoint is noticed") {
  write_safetensors(folder / "saved", {{"w", Tensor::from({1, 2}, {2})}},
                    {{"ringlet.checkpoint_format", "1"}, {"ringlet.step", "7"}, {"path", "caf\xe9"}});
  const std::string whole = read_file(folder / "saved");
  CHECK(read_tensor_file(folder / "saved").metadata.at("path") == "caf\uFFFD");
  for (size_t bit = 0; bit < 8 * whole.size(); ++bit) {
    std::string flipped = whole;
    flipped[bit / 8] = static_cast<char>(flipped[bit / 8] ^ 1 << bit % 8);
    INFO(flipped);
    CHECK_THROWS_AS(read_tensor_file(folder.write("file", flipped)), InputError);
  }
}

TEST_CASE_FIXTURE(Files, "saved weights have a checksum, which another tool's rewriting ends") {
  write_safetensors(folder / "saved", {{"w", Tensor::from({1}, {1})}}, {{"classes", "ant"}});
  const std::string whole = read_file(folder / "saved");
  const std::string header = whole.substr(8, whole.size() - 12), two("\0\0\0\x40", 4);
  CHECK_THROWS_WITH(read(header, two), Contains("file is damaged: its content does not match its checksum"));
  const std::string renamed = std::string(header).replace(header.find("ant"), 3, "bee");
  CHECK_THROWS_WITH(read(renamed, whole.substr(whole.size() - 4)), Contains("does not match its checksum"));
  CHECK(read(header.substr(0, header.rfind('}') + 1), two).tensors.at("w").floats() == std::vector<float>{2});
}

TEST_CASE_FIXTURE(Files, "every F16 is converted exactly") {
  std::string data;
  for (int bits = 0; bits < 65536; ++bits) data += {static_cast<char>(bits), static_cast<char>(bits >> 8)};
  const std::vector<float> values =
      read(R"({"w":{"dtype":"F16","shape":[65536],"data_offsets":[0,131072]}})", data)
          .tensors.at("w")
          .floats();
  int wrong = 0;
  for (int bits = 0; bits < 65536; ++bits) {
    const int exponent = bits >> 10 & 31, fraction = bits & 1023;
    double wanted = exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(1024 + fraction, exponent - 25);
    if (exponent == 31) wanted = fraction == 0 ? INFINITY : NAN;
    if (bits >= 32768) wanted = -wanted;
    if (std::isnan(wanted) ? !std::isnan(values[bits]) : values[bits] != wanted) ++wrong;
  }
  CHECK(wrong == 0);
}

TEST_CASE_FIXTURE(Files, "a damaged file is named with its fault") {
  const auto entry = [](const std::string& name, const std::string& type, const std::string& shape,
                        int begin) {
    return fmt::format(R"("{}":{{"dtype":"{}","shape":[{}],"data_offsets":[{},{}]}})", name, type, shape,
                       begin, begin + 4);
  };
  const std::string a = entry("a", "F32", "1", 0);
  CHECK(read("{" + entry("b", "U8", "2,2", 4) + "," + a + "}", "12345678").tensors.size() == 2);
  CHECK_THROWS_WITH(read("{" + a + "}", "123"), Contains("is cut short"));
  CHECK_THROWS_WITH(read("{" + a + "}", "123456"), Contains("2 bytes follow"));
  CHECK_THROWS_WITH(read("{" + a + "," + entry("b", "F32", "1", 2) + "}", "123456"), Contains("overlap"));
  CHECK_THROWS_WITH(read("{" + entry("a", "F32", "1", 4) + "}", "12345678"), Contains("gap"));
  CHECK_THROWS_WITH(read("{" + entry("a", "F32", "-1", 0) + "}", "1234"), Contains("'a' lacks a valid"));
  CHECK_THROWS_WITH(read("{" + entry("a", "F32", "4611686018427387905", 0) + "}", "1234"),
                    Contains("does not fit its 4 bytes"));
  CHECK_THROWS_WITH(read("{" + entry("a", "F8_E4M3", "4", 0) + "}", "1234"), Contains("'F8_E4M3'"));
  CHECK_THROWS_WITH(read(R"({"__metadata__":{"epoch":3}})", ""), Contains("'epoch' is not text"));
  CHECK_THROWS_WITH(read("{" + a, "1234"), Contains("not valid JSON"));
}

TEST_CASE_FIXTURE(Files, "what is no file of weights is described") {
  const auto read_content = [&](std::string_view content) {
    read_tensor_file(folder.write("w.pth", content));
  };
  CHECK_THROWS_WITH(read_content(""), Contains("it is empty"));
  CHECK_THROWS_WITH(read_content("<!DOCTYPE html><html>404</html>"), Contains("an HTML page"));
  CHECK_THROWS_WITH(read_content("version https://git-lfs.github.com/spec/v1\n"),
                    Contains("Git LFS pointer"));
  CHECK_THROWS_WITH(read_tensor_file(folder.path()), Contains("it is a folder"));
}

}  // namespace
}  // namespace ringlet
