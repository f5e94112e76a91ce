// A log file that only grows. Records are buffered, and reach the file whole.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace ringlet {

class AppendFile {
 public:
  // Keeps the first `kept_bytes` of an existing file.
  AppendFile(std::string path, int64_t kept_bytes);
  ~AppendFile();
  AppendFile(const AppendFile&) = delete;
  AppendFile& operator=(const AppendFile&) = delete;

  void append(std::string_view record) { buffer_ += record; }
  void flush();
  // Flushes, and waits for the disk. Returns the file's length.
  int64_t sync();
  // Lets the disk begin on this file while another is being synced.
  void start_sync();
  // Goes on in a copy at `path`. The file need not have a name any more.
  void move_to(const std::string& path);

 private:
  bool write_buffer();

  std::string path_;
  int descriptor_;
  int64_t size_;
  std::string buffer_;
};

}  // namespace ringlet
