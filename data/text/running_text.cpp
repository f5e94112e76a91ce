#include <ringlet/data/text/running_text.hpp>

#include <algorithm>
#include <utility>

#include <ringlet/core/error.hpp>
#include <ringlet/core/file.hpp>
#include <ringlet/data/encoding.hpp>
#include <ringlet/data/parquet.hpp>
#include <ringlet/data/text/documents.hpp>
#include <ringlet/data/text/unicode.hpp>

namespace ringlet {
namespace {

constexpr size_t kPiece = size_t{256} << 10;

// The start of the character that has this byte.
size_t character_at(std::string_view text, size_t byte) {
  for (int back = 0; back < 3 && byte > 0 && (text[byte] & 0xC0) == 0x80; ++back) --byte;
  return byte;
}

// A place near the end of `text` where the tokens on both sides are the same with a cut as without. It is
// sought first where white space begins, since no usual tokenizer looks across that.
size_t harmless_cut(std::string_view text, const Tokenizer& tokenizer) {
  constexpr size_t kContext = 256, kReach = size_t{64} << 10;
  constexpr int kTrials = 256;
  const size_t last = character_at(text, text.size() - 2 * kContext);
  const auto is_harmless = [&](size_t cut) {
    const size_t from = character_at(text, cut - kContext), to = character_at(text, cut + kContext);
    std::vector<int32_t> apart = tokenizer.encode(text.substr(from, cut - from));
    for (const int32_t id : tokenizer.encode(text.substr(cut, to - cut))) apart.push_back(id);
    return apart == tokenizer.encode(text.substr(from, to - from));
  };
  for (const bool needs_space : {true, false}) {
    int trials = 0;
    for (size_t cut = last; last - cut < kReach && trials < kTrials; cut = character_at(text, cut - 1)) {
      if (needs_space && ((text[cut] != ' ' && text[cut] != '\n') || text[cut - 1] <= ' ')) continue;
      if (is_harmless(cut)) return cut;
      ++trials;
    }
  }
  return last;
}

class RunningReader {
 public:
  RunningReader(const ColumnRequest& request, const Tokenizer& tokenizer, const TakePiece& take)
      : request_(request), tokenizer_(tokenizer), take_(take) {}

  void read_plain() {
    TextReader reader(request_.path);
    std::string unchecked;
    int64_t line = 1;
    bool is_after_return = false;
    for (bool has_more = true; has_more;) {
      const std::string_view bytes = reader.next_piece();
      has_more = !bytes.empty();
      for (const char byte : bytes) {
        if (byte != '\n' || !is_after_return) unchecked += byte == '\r' ? '\n' : byte;
        is_after_return = byte == '\r';
      }
      // The last character may be incomplete.
      const size_t whole =
          has_more && !unchecked.empty() ? character_at(unchecked, unchecked.size() - 1) : unchecked.size();
      const std::string_view text(unchecked.data(), whole);
      require_text(text, line);
      line += std::ranges::count(text, '\n');
      append(text, share_of(reader));
      unchecked.erase(0, whole);
    }
    end_document(1);
  }

  void read_json_lines() {
    TextReader reader(request_.path);
    ColumnRequest part = request_;
    std::string lines;
    for (bool has_more = true; has_more;) {
      const std::optional<std::string_view> line = reader.next_line();
      has_more = line.has_value();
      lines += line.value_or("");
      // A part should not be the file's last few rows alone, which might all lack the column.
      if (has_more && (lines.size() < kPiece || reader.peek().size() < kPiece / 4)) continue;
      require_text(lines, part.first_line);
      if (const std::optional<TextColumn> column = read_json_column(lines, part, true)) {
        add_rows(*column, share_of(reader));
      }
      lines.clear();
      part.first_line = reader.line() + 1;
    }
  }

  void read_parquet() {
    const ParquetFile file(request_.path);
    std::vector<std::string> names;
    for (const ParquetColumn& column : file.layout().columns) names.push_back(column.name);
    TextColumn header;
    check_columns(names, request_, header);
    const size_t place = find_column(names, request_).value();
    if (find_completion(names, request_) || file.layout().columns[place].kind != ParquetColumn::Kind::bytes) {
      return read_whole();
    }
    add_rows(header, 0);
    int64_t row = 0;
    file.read(place, [&](const ParquetCell& cell) {
      ++row;
      if (find_invalid_utf8(cell.bytes) != std::string::npos) {
        fail<InputError>("{}, row {}: the column '{}' is not UTF-8 text", file.path(), row, names[place]);
      }
      const double done = static_cast<double>(row) / static_cast<double>(file.layout().rows);
      append(cell.bytes, done);
      end_document(done);
    });
  }

  void read_whole() { add_rows(read_text_column(request_), 1); }

  std::vector<std::string> notices;

 private:
  double share_of(const TextReader& reader) const {
    return static_cast<double>(reader.stored_bytes_read()) / stored_bytes_;
  }

  void require_text(std::string_view text, int64_t first_line) const {
    const size_t bad = std::min(text.find('\0'), find_invalid_utf8(text));
    if (bad == text.npos) return;
    const int64_t line = first_line + count_line_ends(text.substr(0, bad));
    if (text[bad] == '\0') fail<InputError>("{} is not text: line {} has a zero byte", request_.path, line);
    fail<InputError>("{}, line {}: byte 0x{:02X} is not UTF-8; save the file as UTF-8", request_.path, line,
                     static_cast<unsigned char>(text[bad]));
  }

  void add_rows(const TextColumn& column, double done) {
    for (const std::string& notice : column.notices) {
      if (std::ranges::count(notices, notice) == 0) notices.push_back(notice);
    }
    for (size_t row = 0; row < column.rows.size(); ++row) {
      append(column.rows[row], done);
      if (!column.completions.empty()) append(column.completions[row], done);
      end_document(done);
    }
  }

  void append(std::string_view text, double done) {
    while (!text.empty()) {
      const size_t taken = text.size() > kPiece ? character_at(text, kPiece) : text.size();
      held_ += text.substr(0, taken);
      text.remove_prefix(taken);
      if (held_.size() < kPiece) continue;
      const size_t cut = harmless_cut(held_, tokenizer_);
      take_({held_.substr(0, cut), std::exchange(is_at_start_, false), false}, done);
      held_.erase(0, cut);
    }
  }

  void end_document(double done) {
    held_.resize(without_end_marks(held_, request_.end_mark).size());
    if (!is_at_start_ || !is_blank(held_)) take_({held_, is_at_start_, true}, done);
    held_.clear();
    is_at_start_ = true;
  }

  const ColumnRequest& request_;
  const Tokenizer& tokenizer_;
  const TakePiece& take_;
  double stored_bytes_ = static_cast<double>(InputFile(request_.path).size());
  std::string held_;  // of the document in hand, what has not been given away
  bool is_at_start_ = true;
};

}  // namespace

std::vector<std::string> read_running_text(ColumnRequest request, const Tokenizer& tokenizer,
                                           const TakePiece& take) {
  request.is_running = true;
  request.end_mark = tokenizer.end_mark();
  RunningReader reader(request, tokenizer, take);
  switch (format_of(request)) {
    case TextFormat::parquet:
      reader.read_parquet();
      break;
    case TextFormat::json_lines:
      reader.read_json_lines();
      break;
    case TextFormat::other_table:
      reader.read_whole();
      break;
    case TextFormat::plain:
      reader.read_plain();
      break;
  }
  return std::move(reader.notices);
}

}  // namespace ringlet
