#include <ringlet/data/text/tables.hpp>

#include <algorithm>
#include <filesystem>

#include <ringlet/core/error.hpp>
#include <ringlet/core/file.hpp>
#include <ringlet/core/memory_limit.hpp>
#include <ringlet/data/encoding.hpp>
#include <ringlet/data/text/pattern.hpp>
#include <ringlet/data/text/unicode.hpp>

namespace ringlet {
namespace {

using Names = std::vector<std::string>;

std::string folded(std::string_view name) {
  return case_folded(without_trailing_space(without_leading_space(name)));
}

std::optional<size_t> place_of(const std::string& wanted, const Names& names, const std::string& path) {
  const bool has_exact = std::ranges::count(names, wanted) > 0;
  std::optional<size_t> place;
  for (size_t index = 0; index < names.size(); ++index) {
    if (has_exact ? names[index] != wanted : folded(names[index]) != folded(wanted)) continue;
    if (place) {
      fail<InputError>("{} has the columns '{}' and '{}', and either could be '{}'; rename one", path,
                       names[*place], names[index], wanted);
    }
    place = index;
  }
  return place;
}

// Any bytes would pass for plain lines, so files that are something else are told apart first.
void refuse_other_content(std::string_view head, const std::string& path) {
  if (head.starts_with("PK\x03\x04")) {
    fail<InputError>("{} is a zip archive or a spreadsheet; unpack it, or save the sheet as CSV", path);
  }
  if (head.size() > 262 && head.substr(257).starts_with("ustar") && head.find('\0') != head.npos) {
    fail<InputError>("{} is a tar archive; unpack it, and give the folder", path);
  }
  // A prompt may speak of HTML, but a page begins with it.
  const std::string start = folded(repair_utf8(head));
  for (const char* signature : {"<!doctype html", "<html", "<?xml", "version https://git-lfs", "%pdf"}) {
    if (start.starts_with(signature)) fail<InputError>("{} is {}", path, describe_content(head));
  }
  if (head.empty()) fail<InputError>("{} is empty", path);
}

std::string extension_of(const std::filesystem::path& path) {
  const std::string last = folded(path.extension().string());
  return last == ".gz" ? extension_of(path.stem()) : last;
}

bool is_json_name(const std::string& extension) {
  return extension == ".jsonl" || extension == ".ndjson" || extension == ".json";
}

bool must_be_table(const std::string& extension, const ColumnRequest& request) {
  return extension == ".csv" || extension == ".tsv" || extension == ".tab" || request.name ||
         !request.completion.value_or("").empty();
}

// One mark that shares its line with other text is a part of that line.
bool is_divided_by(const std::string& mark, std::string_view text) {
  const size_t first = mark.empty() ? text.npos : text.find(mark);
  if (first == text.npos || first != text.rfind(mark)) return first != text.npos;
  std::string_view from_its_line = text.substr(text.find_last_of("\r\n", first) + 1);
  return without_trailing_space(without_leading_space(take_line(from_its_line))) == mark;
}

// The line ends and blank lines around a mark are the file's layout, and no part of a document.
TextColumn read_documents(std::string_view text, const std::string& mark) {
  TextColumn column{.notices = {fmt::format("each {} ends a document, and a line's end does not", mark)}};
  for (size_t start = 0, end = 0; start < text.size(); start = end + mark.size()) {
    end = std::min(text.find(mark, start), text.size());
    std::vector<std::string_view> lines = split_lines(text.substr(start, end - start));
    while (!lines.empty() && is_blank(lines.back())) lines.pop_back();
    std::string document;
    for (const std::string_view line : lines) {
      if (!document.empty() || !is_blank(line)) document.append(document.empty() ? "" : "\n").append(line);
    }
    if (!document.empty()) column.rows.push_back(std::move(document));
  }
  return column;
}

TextColumn read_lines(std::string_view text) {
  const std::vector<std::string_view> lines = split_lines(text);
  TextColumn column{.rows = {lines.begin(), lines.end()}};
  if (std::ranges::all_of(lines, [](std::string_view line) { return line.find('\t') != line.npos; })) {
    column.notices.emplace_back("every line has a tab, and is read whole; for a table, name the --column");
  }
  return column;
}

}  // namespace

TextColumn read_text_column(const ColumnRequest& request) {
  if (InputFile(request.path).head(4) == "PAR1") return read_parquet_column(request);
  const std::string head(TextReader(request.path).peek().substr(0, 512));
  refuse_other_content(head, request.path);

  const std::string text = read_text_file(request.path, kMemoryPerByte);
  require_memory(kMemoryPerRow * static_cast<double>(count_line_ends(text)), request.path);
  const std::string extension = extension_of(request.path);
  if (auto column = read_json_column(text, request, is_json_name(extension))) return *std::move(column);
  if (auto column = read_delimited_column(text, request, must_be_table(extension, request)))
    return *std::move(column);
  if (extension == ".parquet") {
    fail<InputError>("{} is not Parquet: it is {}", request.path, describe_content(head));
  }
  return is_divided_by(request.end_mark, text) ? read_documents(text, request.end_mark) : read_lines(text);
}

TextFormat format_of(const ColumnRequest& request) {
  if (InputFile(request.path).head(4) == "PAR1") return TextFormat::parquet;
  const std::string start(TextReader(request.path).peek());
  refuse_other_content(std::string_view(start).substr(0, 512), request.path);
  const std::string extension = extension_of(request.path), valid = repair_utf8(start);
  const auto begins_with = [&](const char* expression) {
    return Pattern(expression).find(valid, 0).has_value();
  };

  if (begins_with(R"(\A\s*\[\s*(\{\s*)?"([^"\\]|\\.)*+"\s*[:,\]])")) return TextFormat::other_table;
  if (is_json_name(extension))
    return begins_with(R"(\A\s*\[)") ? TextFormat::other_table : TextFormat::json_lines;
  if (begins_with(R"(\A\s*\{\s*"[^"\n]*"\s*:)")) return TextFormat::json_lines;
  if (must_be_table(extension, request) || extension == ".parquet") return TextFormat::other_table;
  std::string_view text = without_leading_space(valid);
  return read_delimited_column(take_line(text), request, false) ? TextFormat::other_table : TextFormat::plain;
}

std::optional<size_t> find_column(const Names& names, const ColumnRequest& request) {
  const std::optional<size_t> place = place_of(request.column(), names, request.path);
  return place || request.name || !request.is_running ? place : place_of("text", names, request.path);
}

std::optional<size_t> find_completion(const Names& names, const ColumnRequest& request) {
  if (request.completion) {
    return request.completion->empty() ? std::nullopt : place_of(*request.completion, names, request.path);
  }
  if (request.name && folded(*request.name) != "prompt") return std::nullopt;
  const std::optional<size_t> place = place_of("completion", names, request.path);
  return place ? place : place_of("response", names, request.path);
}

void check_columns(const Names& names, const ColumnRequest& request, TextColumn& column) {
  const auto fail_without = [&](const std::string& name, const char* flag) {
    std::string listed;
    for (const std::string& each : names)
      listed += fmt::format("{}'{:.60}'", listed.empty() ? "" : ", ", each);
    fail<InputError>("{} has no column '{}'. It has {}; choose one with {}", request.path, name,
                     listed.empty() ? "none" : listed, flag);
  };
  const std::optional<size_t> text = find_column(names, request),
                              completion = find_completion(names, request);
  if (!text) fail_without(request.column(), "--column");
  if (completion == text) fail<InputError>("{}: '{}' cannot complete itself", request.path, names[*text]);
  if (completion) {
    column.notices.push_back(fmt::format("'{}' goes on with '{}'{}", names[*text], names[*completion],
                                         request.is_running ? "" : ", which alone is scored"));
  } else if (request.completion) {
    if (!request.completion->empty()) fail_without(*request.completion, "--completion-column");
  } else {
    for (const std::string& name : names) {
      const std::string word = folded(name);
      const bool answers = word == "completion" || word == "response" || word == "answer" || word == "output";
      if (!answers || name == names[*text]) continue;
      column.notices.push_back(fmt::format("the column '{}' is not used; see --completion-column", name));
    }
  }
}

}  // namespace ringlet
