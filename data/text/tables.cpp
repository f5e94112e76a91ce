#include <ringlet/data/text/tables.hpp>

#include <algorithm>
#include <filesystem>

#include <ringlet/core/error.hpp>
#include <ringlet/core/file.hpp>
#include <ringlet/data/readers/lines.hpp>
#include <ringlet/data/text/unicode.hpp>

namespace ringlet {
namespace {

// Trimmed and in lower case.
std::string folded(std::string name) {
  name.erase(0, name.find_first_not_of(" \t"));
  name.erase(name.find_last_not_of(" \t") + 1);
  return lower_case(name);
}

// Any bytes would pass for plain lines, so files that are something else are told apart first.
void refuse_other_content(std::string_view head, const std::string& path) {
  if (head.starts_with("PK\x03\x04")) {
    fail<InputError>("{} is a zip archive or a spreadsheet; unpack it, or save the sheet as CSV", path);
  }
  if (head.starts_with("\x1f\x8b")) fail<InputError>("{} is compressed; unpack it with gunzip", path);
  // A prompt may speak of HTML, but a page begins with it.
  const std::string start =
      folded(std::string(head.substr(std::min(head.find_first_not_of("\r\n"), head.size()))));
  for (const char* signature : {"<!doctype html", "<html", "<?xml", "version https://git-lfs", "%pdf"}) {
    if (start.starts_with(signature)) fail<InputError>("{} is {}", path, describe_content(head));
  }
  if (head.empty()) fail<InputError>("{} is empty", path);
}

}  // namespace

TextColumn read_text_column(const ColumnRequest& request) {
  const std::string head = InputFile(request.path).head(512);
  if (head.starts_with("PAR1")) return read_parquet_column(request);
  refuse_other_content(head, request.path);

  const std::string text = read_text_file(request.path);
  const std::string extension = folded(std::filesystem::path(request.path).extension());
  const bool named_json = extension == ".jsonl" || extension == ".ndjson" || extension == ".json";
  const bool named_table = extension == ".csv" || extension == ".tsv" || extension == ".tab";
  if (auto column = read_json_column(text, request, named_json)) return *std::move(column);
  if (auto column = read_delimited_column(text, request, named_table || request.is_required)) {
    return *std::move(column);
  }
  if (extension == ".parquet") {
    fail<InputError>("{} is not Parquet: it is {}", request.path, describe_content(head));
  }

  const std::vector<std::string_view> lines = split_lines(text);
  TextColumn column{.rows = {lines.begin(), lines.end()}};
  if (std::ranges::all_of(lines, [](std::string_view line) { return line.find('\t') != line.npos; })) {
    column.notices.emplace_back("every line has a tab, and is read whole; for a table, name the --column");
  }
  return column;
}

std::optional<size_t> find_column(const std::vector<std::string>& names, const ColumnRequest& request) {
  const bool has_exact = std::ranges::count(names, request.name) > 0;
  std::optional<size_t> place;
  for (size_t index = 0; index < names.size(); ++index) {
    if (has_exact ? names[index] != request.name : folded(names[index]) != folded(request.name)) continue;
    if (place) {
      fail<InputError>("{} has the columns '{}' and '{}', and either could be '{}'; rename one", request.path,
                       names[*place], names[index], request.name);
    }
    place = index;
  }
  return place;
}

void fail_without_column(const std::vector<std::string>& names, const ColumnRequest& request) {
  std::string listed;
  for (const std::string& name : names) listed += fmt::format("{}'{:.60}'", listed.empty() ? "" : ", ", name);
  fail<InputError>("{} has no column '{}'. It has {}; choose one with --column", request.path, request.name,
                   listed.empty() ? "none" : listed);
}

}  // namespace ringlet
