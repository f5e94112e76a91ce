// The files are NumPy's and pickle's own, from tests/fuzz/seeds/make.py.
#include <doctest/doctest.h>

#include <ringlet/core/file.hpp>
#include <ringlet/io/npy.hpp>
#include <ringlet/io/pickle.hpp>
#include <tests/support/scratch_folder.hpp>

namespace ringlet {
namespace {

using doctest::Contains;
using Numbers = std::vector<double>;

const std::string kSeeds = RINGLET_FUZZ_FOLDER "/seeds/";
const Numbers kPixels = {0, 50, 100, 150, 200, 250};

std::string npy_file(const std::string& header, const std::string& data) {
  return std::string("\x93NUMPY\1\0", 8) + static_cast<char>(header.size()) + '\0' + header + data;
}

TEST_CASE("arrays come row-major and little-endian, however they are stored") {
  const NumpyArray array = read_npy(kSeeds + "fortran.npy");
  CHECK(array.shape == std::vector<int64_t>{2, 3, 2});
  CHECK(array.numbers() == Numbers{-6, -5, -4, -3, -2, -1, 0, 1, 2, 3, 4, 5});
  CHECK(read_npy(kSeeds + "words.npy").texts() == std::vector<std::string>{"pêche", "猫", ""});

  for (const char* name : {"arrays.npz", "deflated.npz"}) {
    const auto arrays = read_npz(kSeeds + name);
    CHECK(arrays.at("x").numbers() == kPixels);
    CHECK(arrays.at("half").numbers() == Numbers{0.5, -2});
    CHECK(arrays.at("scalar").numbers() == Numbers{0x1p63});
    CHECK(arrays.at("bytes").texts() == std::vector<std::string>{"ant", "b"});
    CHECK(arrays.at("empty").numbers().empty());
  }
}

TEST_CASE("a batch of CIFAR is the same from Python 2 and under every protocol") {
  for (const char* name : {"python2", "protocol2", "protocol4", "protocol5"}) {
    INFO(std::string(name));
    const std::string bytes = read_file(kSeeds + name + ".pickle");
    ByteCursor input(bytes, name);
    const Pickle batch(input);
    const NumpyArray data = pickled_array(*batch.root().find("data"), name);
    CHECK(data.shape == std::vector<int64_t>{2, 3});
    CHECK(data.numbers() == kPixels);
    CHECK(pickled_integers(*batch.root().find("labels"), name) == std::vector<int64_t>{7, 300});
    CHECK(batch.root().find("fine_labels") == nullptr);
    CHECK_THROWS_AS(pickled_array(batch.root(), name), InputError);
  }
}

TEST_CASE("what is wrong with an array is named") {
  const ScratchFolder folder;
  const auto read = [&](const std::string& type, const std::string& shape, const std::string& data) {
    const std::string header = "{'descr': " + type + ", 'fortran_order': False, 'shape': " + shape + ", }\n";
    return read_npy(folder.write("a.npy", npy_file(header, data))).numbers();
  };
  CHECK(read("'|u1'", "(1L, 2L)", "ab") == Numbers{97, 98});
  CHECK_THROWS_WITH(read("'|u1'", "(3,)", "ab"), Contains("a.npy is cut short"));
  CHECK_THROWS_WITH(read("'|u1'", "(1,)", "ab"), Contains("a.npy is damaged"));
  CHECK_THROWS_WITH(read("'<f8'", "(4294967296, 4294967296)", ""), Contains("shape is impossible"));
  CHECK_THROWS_WITH(read("'|O'", "(1,)", "pickle"), Contains("Python objects"));
  CHECK_THROWS_WITH(read("'<c8'", "(1,)", "12345678"), Contains("neither plain numbers nor text"));
  CHECK_THROWS_WITH(read("[('shape', '<i4')]", "(1,)", "1234"), Contains("neither plain numbers nor text"));
  CHECK_THROWS_WITH(read_npy(folder.write("a.npy", "<html>")), Contains("an HTML page"));

  std::string archive = read_file(kSeeds + "arrays.npz");
  CHECK_THROWS_WITH(read_npz(folder.write("a.npz", archive.substr(0, 500))), Contains("cut short"));
  archive[archive.find("\x64\x96\xc8")] ^= 1;
  CHECK_THROWS_WITH(read_npz(folder.write("a.npz", archive)).at("x").numbers(),
                    Contains("'x.npy' does not match its checksum"));
}

}  // namespace
}  // namespace ringlet
