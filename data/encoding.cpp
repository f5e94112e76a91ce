#include <ringlet/data/encoding.hpp>

#include <iconv.h>
#include <utf8proc.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <utility>

#include <ringlet/core/error.hpp>
#include <ringlet/core/file.hpp>
#include <ringlet/core/memory_limit.hpp>

namespace ringlet {
namespace {

using namespace std::string_view_literals;

constexpr size_t kPiece = size_t{64} << 10;
constexpr std::string_view kUtf8Mark = "\xEF\xBB\xBF";
// UTF-32LE's mark begins with UTF-16LE's, so it comes first.
constexpr std::pair<std::string_view, const char*> kByteOrderMarks[] = {{"\xFF\xFE\0\0"sv, "UTF-32LE"},
                                                                        {"\0\0\xFE\xFF"sv, "UTF-32BE"},
                                                                        {"\xFF\xFE"sv, "UTF-16LE"},
                                                                        {"\xFE\xFF"sv, "UTF-16BE"}};

const utf8proc_uint8_t* bytes_of(std::string_view text) {
  return reinterpret_cast<const utf8proc_uint8_t*>(text.data());
}

bool begins_with_character(std::string_view bytes, size_t& length) {
  utf8proc_int32_t character = 0;
  const utf8proc_ssize_t taken = utf8proc_iterate(bytes_of(bytes), std::ssize(bytes), &character);
  length = static_cast<size_t>(taken);
  return taken > 0;
}

// As in Python, a broken character is as long as it could still have become a valid one.
size_t broken_length(std::string_view bytes) {
  for (size_t kept = std::min<size_t>(bytes.size(), 3), whole = 0; kept > 1; --kept) {
    if (begins_with_character(std::string(bytes.substr(0, kept)) + "\x80\x80", whole)) return kept;
  }
  return 1;
}

std::string mapped(std::string_view text, int options) {
  utf8proc_uint8_t* result = nullptr;
  const utf8proc_ssize_t size =
      utf8proc_map(bytes_of(text), std::ssize(text), &result,
                   static_cast<utf8proc_option_t>(options | UTF8PROC_STABLE | UTF8PROC_COMPOSE));
  const std::unique_ptr<utf8proc_uint8_t, decltype(&std::free)> owner(result, std::free);
  return size < 0 ? std::string(text) : std::string(result, result + size);
}

}  // namespace

size_t find_invalid_utf8(std::string_view bytes) {
  for (size_t at = 0, length = 0; at < bytes.size(); at += length) {
    length = 1;
    const bool is_ascii = static_cast<unsigned char>(bytes[at]) < 0x80;
    if (!is_ascii && !begins_with_character(bytes.substr(at), length)) return at;
  }
  return std::string_view::npos;
}

std::string repair_utf8(std::string_view bytes) {
  std::string text;
  for (size_t invalid = find_invalid_utf8(bytes); invalid != bytes.npos; invalid = find_invalid_utf8(bytes)) {
    text.append(bytes.substr(0, invalid)).append("\uFFFD");
    bytes.remove_prefix(invalid + broken_length(bytes.substr(invalid)));
  }
  return text.append(bytes);
}

std::string composed(std::string_view text) { return mapped(text, 0); }
std::string case_folded(std::string_view text) { return mapped(text, UTF8PROC_CASEFOLD); }

struct TextReader::File {
  explicit File(const std::string& name) : path(InputFile(name).path()), packed(gzopen(name.c_str(), "rbe")) {
    if (packed == nullptr) fail<InputError>("cannot read {}: {}", path, std::strerror(errno));
    gzbuffer(packed.get(), kPiece);
    append_bytes(undecoded);
    const auto* marked = std::ranges::find_if(
        kByteOrderMarks, [&](const auto& known) { return undecoded.starts_with(known.first); });
    if (marked == std::end(kByteOrderMarks)) {
      text.swap(undecoded);
      return;
    }
    encoding = marked->second;
    iconv_t opened = iconv_open("UTF-8", encoding);
    if (opened == reinterpret_cast<iconv_t>(-1)) {
      fail<InputError>("{} is {}, which this system cannot convert; save it as UTF-8", path, encoding);
    }
    converter.reset(opened);
    append_text();
  }

  bool append_bytes(std::string& to) {
    const size_t before = to.size();
    to.resize(before + kPiece);
    const int count = gzread(packed.get(), to.data() + before, kPiece);
    int status = Z_OK;
    gzerror(packed.get(), &status);
    if (status == Z_ERRNO) fail<InputError>("cannot read {}: {}", path, std::strerror(errno));
    if (status != Z_OK) fail<InputError>("{} is gzip data that is cut short or damaged", path);
    to.resize(before + count);
    return count > 0;
  }

  // False at the end of the file.
  bool append_text() {
    if (converter == nullptr) return append_bytes(text);
    append_bytes(undecoded);
    if (undecoded.empty()) return false;
    const size_t before = text.size();
    text.resize(before + 2 * undecoded.size());
    char *from = undecoded.data(), *to = text.data() + before;
    size_t unread = undecoded.size(), unwritten = text.size() - before;
    iconv(converter.get(), &from, &unread, &to, &unwritten);
    if (unread == undecoded.size()) {
      fail<InputError>("{}, line {}: this is not valid {}", path, converted_lines + 1, encoding);
    }
    undecoded.erase(0, undecoded.size() - unread);
    text.resize(text.size() - unwritten);
    converted_lines += count_line_ends(std::string_view(text).substr(before));
    return true;
  }

  struct Close {
    void operator()(gzFile file) const { gzclose(file); }
    void operator()(iconv_t opened) const { iconv_close(opened); }
  };

  std::string path;
  std::unique_ptr<gzFile_s, Close> packed;  // zlib passes other data through
  const char* encoding = "UTF-8";
  std::unique_ptr<void, Close> converter;
  std::string undecoded, text;
  int64_t converted_lines = 0;
};

TextReader::TextReader(std::string path)
    : name_(std::move(path)), file_(std::make_unique<File>(name_)), unread_(file_->text) {
  while (unread_.starts_with(kUtf8Mark)) unread_.remove_prefix(kUtf8Mark.size());
}

TextReader::TextReader(std::string name, std::string_view text, int64_t first_line)
    : name_(std::move(name)), unread_(text), line_(first_line - 1) {}

TextReader::TextReader(TextReader&&) noexcept = default;
TextReader::~TextReader() = default;

bool TextReader::read_more() {
  if (file_ == nullptr) return false;
  file_->text.erase(0, file_->text.size() - unread_.size());
  const bool has_more = file_->append_text();
  unread_ = file_->text;
  return has_more;
}

std::string_view TextReader::peek() {
  for (bool has_more = true; has_more && unread_.size() < kPiece;) has_more = read_more();
  return unread_.substr(0, kPiece);
}

std::optional<std::string_view> TextReader::next_line() {
  const auto is_end = [](char c) { return c == '\n' || c == '\r'; };
  size_t end = 0;
  // One byte beyond the end tells CRLF from CR.
  do {
    end = std::find_if(unread_.begin() + end, unread_.end(), is_end) - unread_.begin();
    if (end > kLongestLine) {
      fail<InputError>("{}, line {} is longer than {} MiB", name_, line_ + 1, kLongestLine >> 20);
    }
  } while (end + 1 >= unread_.size() && read_more());
  if (unread_.empty()) return std::nullopt;

  const std::string_view line = unread_.substr(0, end + (unread_.substr(end).starts_with("\r\n") ? 2 : 1));
  unread_.remove_prefix(line.size());
  ++line_;
  return line;
}

std::string_view TextReader::next_piece() {
  if (unread_.empty()) read_more();
  return std::exchange(unread_, {});
}

int64_t TextReader::stored_bytes_read() const { return file_ != nullptr ? gzoffset(file_->packed.get()) : 0; }

std::string_view without_line_end(std::string_view line) {
  return line.substr(0, line.find_last_not_of("\r\n") + 1);
}

int64_t count_line_ends(std::string_view text) {
  return std::max(std::ranges::count(text, '\n'), std::ranges::count(text, '\r'));
}

std::string read_text_file(const std::string& path, int copies) {
  constexpr size_t kBytesBetweenChecks = size_t{32} << 20;
  const auto stored = static_cast<double>(InputFile(path).size());
  require_memory(copies * stored, path);
  TextReader reader(path);
  std::string text;
  text.reserve(static_cast<size_t>(stored));
  size_t next_check = kBytesBetweenChecks;
  for (std::string_view piece = reader.next_piece(); !piece.empty(); piece = reader.next_piece()) {
    // Gzip data does not say how much it holds, and finding out takes long. The rest is taken to unpack at
    // least half as well as its start.
    if (text.size() >= next_check) {
      const auto seen = static_cast<double>(text.size());
      const double rest = seen * (stored / static_cast<double>(reader.stored_bytes_read()) - 1) / 2;
      require_memory(copies * (seen + rest) - seen, path);
      next_check += kBytesBetweenChecks;
    }
    text += piece;
    if (const size_t zero = text.find('\0', text.size() - piece.size()); zero != text.npos) {
      const std::string content = describe_content(text);
      fail<InputError>("{} is not text: it has a zero byte at offset {} and looks like {}", path, zero,
                       content == "text" ? "a damaged file" : content);
    }
  }
  require_memory((copies - 1) * static_cast<double>(text.size()), path);
  if (const size_t invalid = find_invalid_utf8(text); invalid != text.npos) {
    fail<InputError>("{}, line {}: byte 0x{:02X} is not UTF-8; save the file as UTF-8", path,
                     1 + count_line_ends(std::string_view(text).substr(0, invalid)),
                     static_cast<unsigned char>(text[invalid]));
  }
  return text;
}

}  // namespace ringlet
