// One reader for each format of a data set; dataset.cpp has their table. A reader finds the parts of a set,
// and `assemble` numbers their classes and makes the splits.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include <ringlet/data/dataset.hpp>
#include <ringlet/data/readers/folders.hpp>
#include <ringlet/data/readers/picture_file.hpp>
#include <ringlet/data/readers/split_names.hpp>

namespace ringlet {

// One for each image, or none. Labels that are written as whole numbers may be given in both ways.
struct Labels {
  std::vector<int64_t> numbers;
  std::vector<std::string> words;

  bool empty() const { return numbers.empty() && words.empty(); }
};

// A split, or one of its files.
struct Part {
  Split split = Split::train;
  Path path;
  std::string member;                  // its name within that file, if the file has several parts
  std::shared_ptr<PackedImages> rows;  // either these
  std::vector<Picture> pictures;       // or these
  Labels labels;
  std::optional<uint32_t> rows_checksum;  // if the file gave it, and the rows are still as they were in it

  int64_t size() const { return rows ? rows->count : std::ssize(pictures); }
};

using Parts = std::vector<Part>;

// What is asked of the readers, and what they learn besides the parts.
struct Reading {
  ReadOptions options;    // its rules fill up as they are decided
  bool predicts = false;  // then labels are not needed, and a file stands only for itself
  std::string origin;     // if it is not the first part's path
  KnownSet known = KnownSet::other;
  std::vector<std::string> label_names;  // by number, if the set has them
  std::vector<std::string> corrections, notices;

  ReadingRules& rules() { return options.rules; }
  bool is_format_1() const { return options.rules.format_1_samples && !predicts; }
  // Each sentence is kept once.
  void announce_correction(const std::string& sentence);
  void leave_out(const Path& path, std::string_view reason);
};

// `path` is a folder or a file. Each returns nothing when it holds no set of the reader's format, and throws
// an InputError when it holds one that cannot be used. The training parts come first.
Parts read_idx_set(const Path& path, Reading& reading);
Parts read_cifar(const Path& path, Reading& reading);
Parts read_label_table(const Path& path, Reading& reading);
Parts read_class_folders(const Path& path, Reading& reading);  // two or more
Parts read_parquet_set(const Path& path, Reading& reading);
Parts read_numpy_set(const Path& path, Reading& reading);
Parts read_pixel_csv(const Path& path, Reading& reading);
Parts read_lone_class_folder(const Path& path, Reading& reading);

// Ten learnable classes, for a machine without data.
Parts generate_digits();

// When predicting, all images go to the training set, with the label 0.
DataSplits assemble(Parts parts, Reading& reading);

}  // namespace ringlet
