// All that rank 0 writes of a run, wherever its folder has got to.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <utility>

#include <ringlet/train/report/findings.hpp>
#include <ringlet/train/report/reporter.hpp>
#include <ringlet/train/run_folder.hpp>

namespace ringlet {

class RunOutput {
 public:
  // Takes the folder, and changes nothing in it. `settings` and `traits` must outlive it.
  RunOutput(const TrainSettings& settings, const TaskTraits& traits);

  // Writes run.json and opens the logs.
  void begin(World& world, const Flags& flags, const Progress& start);
  Reporter& reporter() { return *reporter_; }

  // The folder's present name.
  const std::string& folder();
  // Runs `save` with that name, and again if it fails because the folder has just been renamed or deleted.
  void write(const std::function<void(const std::string& folder)>& save);
  // Writes report.html from the flushed logs and these. A failure is only a notice, since all else is saved.
  void write_report(const Task& task, const Findings& findings);
  // Whether the folder was deleted, with the weights in it, since the last call.
  bool has_lost_files() { return std::exchange(has_lost_files_, false); }

 private:
  bool follow_folder();

  const TrainSettings& settings_;
  const TaskTraits& traits_;
  RunFolder folder_;
  std::string description_;
  std::optional<Reporter> reporter_;
  bool has_lost_files_ = false;
};

}  // namespace ringlet
