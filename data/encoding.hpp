// From the bytes of a file to UTF-8 text, as editors and spreadsheets save it.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace ringlet {

// The offset of the first byte that is not part of a valid character, or npos.
size_t find_invalid_utf8(std::string_view bytes);
// With U+FFFD in place of each broken character.
std::string repair_utf8(std::string_view bytes);

// Unicode's composed form, in which a name has one spelling. What is not UTF-8 stays as it is.
std::string composed(std::string_view text);
// As `composed`, and equal for names that differ only in letter case.
std::string case_folded(std::string_view text);

// Streams a file's text. Whatever the file's name, gzip data is unpacked, and a byte-order mark is followed
// and left out. Other bytes pass unchecked. Its errors are InputErrors that name the file.
class TextReader {
 public:
  explicit TextReader(std::string path);
  // Reads `text`, which must outlive the reader, and calls it `name` in errors.
  TextReader(std::string name, std::string_view text, int64_t first_line = 1);
  TextReader(TextReader&&) noexcept;
  ~TextReader();

  // What comes next, without taking it: 64 KiB, or all that is left.
  std::string_view peek();
  // The next line with its end, which is LF, CRLF or CR. It is valid until the next call.
  std::optional<std::string_view> next_line();
  // Some more of the text, wherever its lines end, and nothing at its end.
  std::string_view next_piece();

  const std::string& name() const { return name_; }
  // Of the line that `next_line` returned last, from 1.
  int64_t line() const { return line_; }
  // How far into the file it has come, before unpacking.
  int64_t stored_bytes_read() const;

 private:
  struct File;

  bool read_more();

  std::string name_;
  std::unique_ptr<File> file_;
  std::string_view unread_;
  int64_t line_ = 0;
};

// The longest line, or row of a table, that is streamed.
inline constexpr size_t kLongestLine = size_t{128} << 20;

std::string_view without_line_end(std::string_view line);
int64_t count_line_ends(std::string_view text);

// A whole file through `TextReader`. What is not valid UTF-8 text is an InputError that says where, and so is
// a text of which `copies` copies would not fit into memory.
std::string read_text_file(const std::string& path, int copies = 2);

}  // namespace ringlet
