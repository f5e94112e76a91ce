// What reading a data set decided. A run stores it and passes it back in, so that the same kind of file is
// treated alike when it resumes, evaluates and predicts.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace ringlet {

// How values that are not bytes become bytes.
struct PixelScale {
  int bits = 0;                // whole numbers of this many bits keep their top eight
  double low = 0, high = 255;  // with no `bits`: the values for black and for white

  bool operator==(const PixelScale&) const = default;
};

// What is empty is decided by the first data that needs it.
struct ReadingRules {
  // ---- Picture files
  bool applies_exif = true;
  std::optional<int> ground = 128;       // the grey under what is transparent; with none, alpha is dropped
  std::optional<PixelScale> deep_scale;  // for pictures of more than 8 bits
  bool clips_deep_grey = false;          // in place of that, as Pillow does; deep colour keeps its high byte

  // ---- Rows of pixels: IDX, CSV, NumPy
  std::optional<bool> transposed;  // as EMNIST's are
  std::optional<PixelScale> row_scale;
  std::optional<bool> label_is_last;  // in a CSV that does not name its label

  // Finds splits, classes and samples as the runs of checkpoint format 1 did. Only resuming one needs it.
  bool format_1_samples = false;

  // The rules of format 1, which stored only the sentences of `DataSplits::corrections`.
  static ReadingRules of_format_1(const std::vector<std::string>& corrections);
  // Throws an InputError that names `path`, the file that the text came from.
  static ReadingRules from_json(const std::string& text, const std::string& path);
  std::string to_json() const;

  bool operator==(const ReadingRules&) const = default;
};

}  // namespace ringlet
