#include <ringlet/io/npy.hpp>
#include <ringlet/io/pickle.hpp>
#include <ringlet/io/zip_archive.hpp>
#include <tests/fuzz/target.hpp>

namespace ringlet {
namespace {

void read_whole(const NumpyArray& array) {
  const size_t count = array.holds_numbers() ? array.numbers().size() : array.texts().size();
  expect(count == array.count(), "an array has another size than its shape");
}

void read_numpy(const std::string& bytes) {
  with_files({{"arrays", bytes}}, [&](const std::string& folder) {
    if (!is_zip(bytes)) return read_whole(read_npy(folder + "/arrays"));
    for (const auto& [name, array] : read_npz(folder + "/arrays")) read_whole(array);
  });
}

// As a batch of CIFAR is read.
void read_pickle(const std::string& bytes) {
  ByteCursor input(bytes, "batch");
  const Pickle pickle(input);
  if (const PickleValue* data = pickle.root().find("data")) read_whole(pickled_array(*data, "data"));
  if (const PickleValue* labels = pickle.root().find("labels")) pickled_integers(*labels, "labels");
}

const FuzzTarget kNumpy(
    "numpy", [] { return seed_files({"fortran.npy", "words.npy", "arrays.npz", "deflated.npz"}); },
    read_numpy);

const FuzzTarget kPickle(
    "pickle",
    [] { return seed_files({"python2.pickle", "protocol2.pickle", "protocol4.pickle", "protocol5.pickle"}); },
    read_pickle);

}  // namespace
}  // namespace ringlet
