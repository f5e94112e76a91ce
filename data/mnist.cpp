#include <ringlet/data/mnist.hpp>

#include <cstdlib>

#include <ringlet/core/error.hpp>
#include <ringlet/data/download/download.hpp>
#include <ringlet/data/readers/idx_files.hpp>
#include <ringlet/data/readers/readers.hpp>

namespace ringlet {
namespace {

constexpr const char* kUsualMirror = "https://ossci-datasets.s3.amazonaws.com/mnist";
constexpr RemoteFile kFiles[] = {{"train-images-idx3-ubyte.gz", 9912422, "f68b3c2dcbeaaa9fbdd348bbdeb94873"},
                                 {"train-labels-idx1-ubyte.gz", 28881, "d53e105ee54ea40749a09fcbcd1e9432"},
                                 {"t10k-images-idx3-ubyte.gz", 1648877, "9fb629c4189551a2d022fa330f9573f3"},
                                 {"t10k-labels-idx1-ubyte.gz", 4542, "ec29112dd5afa0611ce80d1b7f02629c"}};

Path from_environment(const char* name, const Path& otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : otherwise;
}

Path home() { return from_environment("HOME", "."); }
Path cache_folder() { return from_environment("XDG_CACHE_HOME", home() / ".cache") / "ringlet" / "mnist"; }

std::optional<Path> mnist_under(const Path& root) {
  for (const char* below : {"MNIST/raw", "mnist/MNIST/raw", "mnist/raw", "MNIST", "mnist", "raw", ""}) {
    if (holds_plain_idx_set(root / below)) return root / below;
  }
  return std::nullopt;
}

std::optional<Path> find_mnist() {
  for (const Path& root : {Path("datasets"), Path("data"), Path("."), Path("../data"), home() / "datasets",
                           home() / "data", cache_folder()}) {
    if (auto folder = mnist_under(root)) return folder;
  }
  return std::nullopt;
}

std::optional<Path> find_debian_fashion_mnist() {
  std::string roots = from_environment("XDG_DATA_DIRS", "/usr/local/share:/usr/share").string() + ':';
  for (size_t end = 0; (end = roots.find(':')) != std::string::npos; roots.erase(0, end + 1)) {
    Path folder = Path(roots.substr(0, end)) / "datasets" / "fashion-mnist";
    if (holds_plain_idx_set(folder)) return folder;
  }
  return std::nullopt;
}

std::string where_it_is_not() {
  return fmt::format("MNIST is not in datasets/, data/, this folder, ../data/, ~/datasets/, ~/data/ or {}",
                     cache_folder().string());
}

}  // namespace

std::string mnist_folder() {
  if (const auto folder = find_mnist()) return *folder;
  fail<InputError>("{}. Name its folder, or fetch it with `mnist_ddp --download`", where_it_is_not());
}

DataSplits load_mnist(const std::string& path, const ReadOptions& options) {
  return load_images(path.empty() ? mnist_folder() : path, options);
}

DataSplits read_mnist_or_stand_in(const ReadOptions& options) {
  if (const auto folder = find_mnist()) return read_splits(*folder, options);
  const std::optional<Path> fashion = find_debian_fashion_mnist();
  Reading reading{.options = options};
  DataSplits data = fashion ? read_splits(*fashion, options) : assemble(generate_digits(), reading);
  data.notices.push_back(fmt::format(
      "{}, so this run uses {}. To get MNIST, add --download, or name its folder with --data.",
      where_it_is_not(),
      fashion ? "Fashion-MNIST: pictures of clothes, which are harder than digits" : "generated digits"));
  return data;
}

void download_mnist(const std::string& folder, const std::string& mirror) {
  if (folder.empty() ? find_mnist() : mnist_under(folder)) return;
  download(kFiles, mirror.empty() ? kUsualMirror : mirror, folder.empty() ? cache_folder().string() : folder);
}

}  // namespace ringlet
