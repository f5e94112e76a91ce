// Writes scalars in TensorBoard's event format.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

#include <ringlet/train/report/append_file.hpp>

namespace ringlet {

inline constexpr std::string_view kEventFilePrefix = "events.out.tfevents.", kEventFileSuffix = ".ringlet";

class TensorBoard {
 public:
  struct Scalar {
    std::string_view tag;
    double value;
  };

  // Goes on after the first `kept_bytes` of the folder's last event file. Without those it starts a new file,
  // and readers drop the points of earlier files from `first_point` on.
  TensorBoard(const std::string& folder, int64_t kept_bytes, int64_t first_point);

  // `point` is a step or an epoch.
  void scalars(int64_t point, std::initializer_list<Scalar> values);
  void flush() { file_->flush(); }
  int64_t sync() { return file_->sync(); }
  void move_to(const std::string& folder);

  // For a run that starts again from nothing, and would repeat their points.
  static void remove_files(const std::string& folder);

 private:
  void write_event(int64_t point, char field, std::string_view content);

  std::optional<AppendFile> file_;
  std::string entry_, summary_, event_;  // kept for their memory
};

}  // namespace ringlet
