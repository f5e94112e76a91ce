#include <ringlet/data/dataset.hpp>

#include <ringlet/core/error.hpp>
#include <ringlet/data/held_out.hpp>
#include <ringlet/data/readers/picture_folders.hpp>
#include <ringlet/data/readers/readers.hpp>

namespace ringlet {
namespace {

// The first that finds a set reads it. A lone folder of pictures may be only a README's figures, so it comes
// last.
constexpr Parts (*kReaders[])(const Path&, Reading&) = {
    read_idx_set,     read_cifar,     read_label_table, read_class_folders,
    read_parquet_set, read_numpy_set, read_pixel_csv,   read_lone_class_folder};

Parts read_parts(const Path& path, Reading& reading) {
  const std::vector<std::string> broken_links = list_folder(path).broken_links;
  for (const std::string& name : broken_links) {
    if (split_in(name) && !reading.is_format_1()) fail_as_broken_link(path / name);
  }
  for (const auto reader : kReaders) {
    Reading attempt = reading;
    if (Parts parts = reader(path, attempt); !parts.empty()) {
      reading = std::move(attempt);
      // Readers of picture files do this themselves, and IDX files may lie in a folder as wide as a home.
      const bool is_table =
          parts.front().rows || parts.front().size() == 0 || parts.front().pictures.front().spool;
      if (is_table && reader != read_idx_set) name_unused_folders(path, {}, reading);
      return parts;
    }
  }
  if (!broken_links.empty()) fail_as_broken_link(path / broken_links.front());
  fail<InputError>(
      "{} holds no data set. Looked for IDX files such as train-images-idx3-ubyte.gz (there, in raw/, "
      "MNIST/raw/ and "
      "the other subfolders), CIFAR's batches, pictures in class folders or with a table of labels, Parquet, "
      "NumPy "
      "and a pixel CSV",
      path.string());
}

Parts find_inputs(const Path& path, Reading& reading) {
  Parts parts(1, {.path = path});
  if (is_folder(path)) {
    for (std::string& file : pictures_under(path, reading)) parts[0].pictures.push_back({std::move(file)});
  } else if (is_picture(path)) {
    parts[0].pictures.push_back({path});
  }
  return parts[0].pictures.empty() ? read_parts(path, reading) : parts;
}

std::vector<std::string> names_of(const Parts& parts) {
  std::vector<std::string> names;
  for (const Part& part : parts) {
    std::string table;
    if (parts.size() > 1) table = part.path.string() + ':' + (part.member.empty() ? "" : part.member + ':');
    for (int64_t row = 0; row < part.size(); ++row) {
      const bool is_a_file = !part.rows && !part.pictures[row].spool;
      names.push_back(is_a_file ? part.pictures[row].name : table + std::to_string(row + 1));
    }
  }
  return names;
}

}  // namespace

DataSplits read_splits(const std::string& path, const ReadOptions& options) {
  Reading reading{.options = options};
  return assemble(read_parts(path, reading), reading);
}

Inputs read_inputs(const std::string& path, const ReadOptions& options) {
  Reading reading{.options = options, .predicts = true};
  Parts parts = find_inputs(path, reading);
  std::vector<std::string> names = names_of(parts);
  const DataSplits data = assemble(std::move(parts), reading);
  Inputs inputs{.images = data.train, .mixed_sizes = data.mixed_sizes, .notices = data.corrections};
  inputs.notices.insert(inputs.notices.end(), data.notices.begin(), data.notices.end());
  for (const Sample& sample : data.train.samples) inputs.names.push_back(std::move(names[sample.image]));
  return inputs;
}

DataSplits load_images(const std::string& path, const ReadOptions& options) {
  DataSplits data = read_splits(path, options);
  if (data.test.samples.empty()) data.test = data.validation;
  if (data.test.samples.empty()) hold_out(data, options.held_out, options.threads);
  return data;
}

void hold_out(DataSplits& data, double fraction, int threads) {
  if (fraction <= 0) return;
  const int64_t all = data.train.size();
  data.test = take(data.train, held_by_content(data.train, content_keys(data.train, threads), fraction));
  data.notices.push_back(
      fmt::format("The data has no test set, so {} of its {} images are held out.", data.test.size(), all));
}

}  // namespace ringlet
