#include <ringlet/train/report/page.hpp>

#include <filesystem>

#include <ringlet/core/error.hpp>
#include <ringlet/core/file.hpp>
#include <ringlet/data/bytes.hpp>
#include <ringlet/data/encoding.hpp>
#include <ringlet/train/report/html.hpp>
#include <ringlet/train/report/sections.hpp>
#include <ringlet/train/run_folder.hpp>

namespace ringlet {
namespace {

void write_page(const std::string& path, const std::string& page) {
  std::error_code ignored;
  if (std::filesystem::exists(path, ignored) &&
      InputFile(path).head(html::kSignature.size()) != html::kSignature) {
    fail<InputError>("{} is no page of Ringlet's, and is left as it is", path);
  }
  write_file(path, page);
}

// The last line of a final page.
std::string seal(const std::string& folder) {
  TextReader log(folder + "/" + kMetricsName);
  uint32_t sum = 0;
  for (std::string_view piece; !(piece = log.next_piece()).empty();)
    sum = checksum(piece.data(), piece.size(), sum);
  return fmt::format("<!-- The CRC-32 of {} was {:08x}. -->\n", kMetricsName, sum);
}

}  // namespace

void write_run_page(const std::string& folder, const Task& task, const Findings& findings) {
  const std::vector<RunLog> run = {read_run_log(folder)};
  const bool is_final = findings.remark.empty();
  const std::string remark = is_final ? "" : "<p class='remark'>" + html::escaped(findings.remark) + "</p>\n";
  const std::string body = remark + results_section(run) + curves_section(run) +
                           class_sections(task, findings) + time_section(findings.time) +
                           settings_section(run);
  write_page(folder + "/" + kReportName, html::document(folder, body + (is_final ? seal(folder) : "")));
}

bool has_final_page(const std::string& folder) {
  try {
    return read_file(folder + "/" + kReportName).ends_with(seal(folder));
  } catch (const InputError&) {
    return false;
  }
}

void write_comparison(const std::vector<std::string>& folders, const std::string& path) {
  std::vector<RunLog> runs;
  runs.reserve(folders.size());
  for (const std::string& folder : folders) runs.push_back(read_run_log(folder));
  const std::string title = runs.size() == 1 ? runs[0].name : fmt::format("{} runs", runs.size());
  const std::string page =
      html::document(title, results_section(runs) + curves_section(runs) + settings_section(runs));
  try {
    write_page(path, page);
  } catch (const Error& error) {
    fail<InputError>("{}; choose another --out", error.what());
  }
}

}  // namespace ringlet
