// report.html, and the page that compares runs. Neither replaces a file that is not such a page.
#pragma once

#include <string>
#include <vector>

#include <ringlet/train/report/findings.hpp>

namespace ringlet {

void write_run_page(const std::string& folder, const Task& task, const Findings& findings);
// Whether `folder` has a page without a remark, and the log is as it was when that was written.
bool has_final_page(const std::string& folder);

void write_comparison(const std::vector<std::string>& folders, const std::string& path);

}  // namespace ringlet
