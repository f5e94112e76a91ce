// The sections of a report, as HTML. Each is empty where there is nothing to show.
#pragma once

#include <string>
#include <vector>

#include <ringlet/train/report/findings.hpp>
#include <ringlet/train/report/run_log.hpp>

namespace ringlet {

// These show one run, or several side by side.
std::string results_section(const std::vector<RunLog>& runs);
std::string curves_section(const std::vector<RunLog>& runs);
std::string settings_section(const std::vector<RunLog>& runs);

std::string time_section(const StepTimes& time);
// A confusion matrix, accuracy by class and the surest mistakes, for each scored set of a classifier.
std::string class_sections(const Task& task, const Findings& findings);

}  // namespace ringlet
