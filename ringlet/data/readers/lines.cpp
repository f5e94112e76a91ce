#include <ringlet/data/readers/lines.hpp>

#include <iconv.h>

#include <algorithm>
#include <cctype>

#include <ringlet/core/error.hpp>

namespace ringlet {
namespace {

Bytes from_utf16(const Bytes& content, const std::string& path) {
  Bytes converted(content.size / 2 * 3);
  auto* from = reinterpret_cast<char*>(content.data());
  auto* to = reinterpret_cast<char*>(converted.data());
  size_t left = content.size, room = converted.size;
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (converter != reinterpret_cast<iconv_t>(-1)) {
    iconv(converter, &from, &left, &to, &room);
    iconv_close(converter);
  }
  if (left > 0) fail<InputError>("{} begins as UTF-16 but cannot be read as that; save it as UTF-8", path);
  converted.size -= room;
  return converted;
}

}  // namespace

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return lower;
}

std::string_view trimmed(std::string_view text) {
  // Among them are the no-break space and DOS's end-of-file mark.
  constexpr std::string_view kPadding[] = {" ", "\t", "\r", "\"", "'", "\xc2\xa0", "\x1a"};
  for (size_t before = 0; before != text.size();) {
    before = text.size();
    for (const std::string_view padding : kPadding) {
      if (text.starts_with(padding)) text.remove_prefix(padding.size());
      if (text.ends_with(padding)) text.remove_suffix(padding.size());
    }
  }
  return text;
}

Lines::Lines(const std::string& path) : content_(read_content(path)) {
  constexpr std::string_view kUtf8Mark = "\xef\xbb\xbf";
  if (content_.text().starts_with("\xff\xfe") || content_.text().starts_with("\xfe\xff")) {
    content_ = from_utf16(content_, path);
  }
  rest_ = content_.text();
  if (rest_.starts_with(kUtf8Mark)) rest_.remove_prefix(kUtf8Mark.size());
  if (rest_.find('\n') == std::string_view::npos) line_end_ = '\r';
}

std::optional<std::string_view> Lines::next() {
  if (rest_.empty()) return std::nullopt;
  std::string_view line = rest_.substr(0, rest_.find(line_end_));
  rest_.remove_prefix(std::min(line.size() + 1, rest_.size()));
  while (line.ends_with('\r')) line.remove_suffix(1);
  ++number_;
  return line;
}

}  // namespace ringlet
