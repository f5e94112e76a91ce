// CIFAR-10's binary files. A record is a label byte, then the red, green and blue planes of 32×32 pixels.
#include <array>

#include <ringlet/core/error.hpp>
#include <ringlet/core/file.hpp>
#include <ringlet/data/readers/readers.hpp>
#include <ringlet/data/readers/table.hpp>

namespace ringlet {
namespace {

constexpr ImageSize kSize{3, 32, 32};
constexpr int64_t kPlane = int64_t{32} * 32, kRecord = 1 + 3 * kPlane;
constexpr const char* kClasses[] = {"airplane", "automobile", "bird",  "cat",  "deer",
                                    "dog",      "frog",       "horse", "ship", "truck"};

bool is_batch(const std::string& name, std::string_view start) {
  return name.starts_with(start) && name.ends_with(".bin");
}

std::optional<Table> read_batches(const Path& folder, std::string_view start) {
  std::vector<Path> files;
  int64_t count = 0;
  for (const std::string& name : list_folder(folder, /*searched=*/true).files) {
    if (!is_batch(name, start)) continue;
    const InputFile file(files.emplace_back(folder / name));
    if (file.size() == 0 || file.size() % kRecord != 0) {
      const std::string head = file.head(512);
      const bool begins_well = !head.empty() && static_cast<uint8_t>(head[0]) < std::size(kClasses);
      fail<InputError>("{} is not a whole number of CIFAR-10's {}-byte records: it is {}", file.path(),
                       kRecord, begins_well ? "cut short" : describe_content(head));
    }
    count += static_cast<int64_t>(file.size()) / kRecord;
  }
  if (files.empty()) return std::nullopt;

  Table table{.path = folder, .images = std::make_shared<PackedImages>(kSize, count)};
  std::array<uint8_t, kRecord> record{};
  for (const Path& path : files) {
    const InputFile file(path);
    for (uint64_t offset = 0; offset < file.size() && std::ssize(table.labels) < count; offset += kRecord) {
      file.read(offset, std::as_writable_bytes(std::span(record)));
      if (record[0] >= std::size(kClasses)) {
        fail<InputError>("{}: record {} has label {}, and CIFAR-10's go up to 9", file.path(),
                         offset / kRecord, record[0]);
      }
      uint8_t* pixels = table.images->at(std::ssize(table.labels));
      for (int channel = 0; channel < 3; ++channel) {
        for (int64_t i = 0; i < kPlane; ++i) pixels[3 * i + channel] = record[1 + channel * kPlane + i];
      }
      table.labels.push_back(record[0]);
    }
  }
  return table;
}

}  // namespace

std::optional<DataSplits> read_cifar(const Path& path) {
  Path folder = path;
  if (is_batch(path.filename(), "data_batch_") || is_batch(path.filename(), "test_batch")) {
    folder = folder_of(path);
  }
  if (is_folder(folder / "cifar-10-batches-bin")) folder /= "cifar-10-batches-bin";
  const std::optional<Table> train = read_batches(folder, "data_batch_");
  const std::optional<Table> test = read_batches(folder, "test_batch");
  if (!train && !test) {
    if (!is_file(folder / "data_batch_1") && !is_folder(folder / "cifar-10-batches-py")) return std::nullopt;
    fail<InputError>(
        "{} holds CIFAR-10's Python pickles. Ringlet reads the binary version, "
        "cifar-10-binary.tar.gz, once it is unpacked",
        folder.string());
  }
  DataSplits data = join_tables(train, test);
  data.is_cifar = true;
  for (std::string& name : data.classes) name = kClasses[std::stoi(name)];
  return data;
}

}  // namespace ringlet
