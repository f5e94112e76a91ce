// Reading and writing files, with errors that name the file and the cause.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace ringlet {

// Its errors are InputErrors. Several threads may read at once.
class InputFile {
 public:
  explicit InputFile(std::string path);
  ~InputFile();
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;

  const std::string& path() const { return path_; }
  uint64_t size() const { return size_; }
  void read(uint64_t offset, std::span<std::byte> into) const;
  // At most `most` bytes from the start.
  std::string head(uint64_t most) const;
  // All of it, with no copy. For one quick pass: if the file shrinks meanwhile, the process is killed.
  std::shared_ptr<const char> map() const;

 private:
  std::string path_;
  int descriptor_;
  uint64_t size_ = 0;
};

std::string read_file(const std::string& path);

// What a file that begins with `head` seems to be, such as "empty" or "a zip archive".
std::string describe_content(std::string_view head);

// Replaces `path` at `commit`, and only then: a kill or a full disk leaves the old file whole. The new
// file has the old one's mode. Of several that write one path at once, the last to commit wins.
class AtomicFile {
 public:
  explicit AtomicFile(std::string path);
  ~AtomicFile();
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;

  void write(std::string_view bytes);
  // Changes bytes that were written before.
  void overwrite(uint64_t offset, std::string_view bytes);
  void commit();

 private:
  std::string path_, name_, partial_name_;
  int folder_ = -1, descriptor_ = -1;  // the folder is held open, so that renaming it does no harm
  uint64_t size_ = 0;
};

// Whether `name` is what a killed AtomicFile has left of the file called `whole_name`.
bool is_partial_of(std::string_view name, std::string_view whole_name);

void write_file(const std::string& path, std::string_view content);

}  // namespace ringlet
