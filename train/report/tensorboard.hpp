// Writes scalars in TensorBoard's event format.
#pragma once

#include <cstdint>
#include <string>

#include <ringlet/train/report/append_file.hpp>

namespace ringlet {

class TensorBoard {
 public:
  // Starts a new event file in `folder`. Readers drop the points of earlier files from `first_step` on.
  TensorBoard(const std::string& folder, int64_t first_step);

  void scalar(const std::string& tag, int64_t step, double value);
  void flush() { file_.flush(); }

 private:
  void write_event(int64_t step, const std::string& content);

  AppendFile file_;
};

}  // namespace ringlet
