#include <ringlet/data/readers/lines.hpp>

#include <iconv.h>

#include <algorithm>
#include <cctype>
#include <utility>

#include <ringlet/core/error.hpp>

namespace ringlet {
namespace {

using namespace std::string_view_literals;

// UTF-32LE's mark begins with UTF-16LE's, so it comes first.
constexpr std::pair<std::string_view, const char*> kByteOrderMarks[] = {{"\xFF\xFE\0\0"sv, "UTF-32LE"},
                                                                        {"\0\0\xFE\xFF"sv, "UTF-32BE"},
                                                                        {"\xFF\xFE"sv, "UTF-16LE"},
                                                                        {"\xFE\xFF"sv, "UTF-16BE"}};
constexpr std::string_view kUtf8Mark = "\xEF\xBB\xBF";

Bytes convert_to_utf8(const Bytes& content, const char* encoding, const std::string& path) {
  Bytes text(2 * content.size);
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (converter == reinterpret_cast<iconv_t>(-1)) {
    fail<InputError>("{} is {}, which this system cannot convert; save it as UTF-8", path, encoding);
  }
  auto* from = reinterpret_cast<char*>(content.data());
  auto* to = reinterpret_cast<char*>(text.data());
  size_t unread = content.size, unwritten = text.size;
  iconv(converter, &from, &unread, &to, &unwritten);
  iconv_close(converter);
  text.size -= unwritten;
  if (unread > 0) {
    fail<InputError>("{}, line {}: this is not valid {}", path, line_at(text.text(), text.size), encoding);
  }
  return text;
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

Bytes read_as_utf8(const std::string& path) {
  Bytes content = read_content(path);
  for (const auto& [mark, encoding] : kByteOrderMarks) {
    if (content.text().starts_with(mark)) content = convert_to_utf8(content, encoding, path);
  }
  while (content.text().starts_with(kUtf8Mark)) {
    content.memory = {content.memory, content.data() + kUtf8Mark.size()};
    content.size -= kUtf8Mark.size();
  }
  return content;
}

int64_t line_at(std::string_view text, size_t offset) {
  const std::string_view before = text.substr(0, offset);
  return 1 + std::max(std::ranges::count(before, '\n'), std::ranges::count(before, '\r'));
}

Lines::Lines(const std::string& path) : content_(read_as_utf8(path)), rest_(content_.text()) {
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
