#include <ringlet/train/run_output.hpp>

#include <ringlet/core/error.hpp>
#include <ringlet/core/file.hpp>
#include <ringlet/io/json_text.hpp>
#include <ringlet/launch/report.hpp>
#include <ringlet/train/report/page.hpp>
#include <ringlet/train/run_description.hpp>

namespace ringlet {

RunOutput::RunOutput(const TrainSettings& settings, const TaskTraits& traits)
    : settings_(settings), traits_(traits), folder_(settings.out, settings.resume) {}

void RunOutput::begin(World& world, const Flags& flags, const Progress& start) {
  folder_.follow();
  folder_.remove_partial_files();
  RunDescription run{traits_.fingerprint, flags.values(), given_flags(flags)};
  run.settings["out"] = json_string(folder_.path());
  run.settings["lr"] = json_number(settings_.lr);
  description_ = describe_run(world, run, traits_.samples);
  write_file(folder_.path() + "/" + kDescriptionName, description_);
  if (start.step == 0 && start.board_bytes == 0) TensorBoard::remove_files(folder_.path());
  reporter_.emplace(folder_.path(), settings_, traits_, start);
}

const std::string& RunOutput::folder() {
  follow_folder();
  return folder_.path();
}

void RunOutput::write(const std::function<void(const std::string& folder)>& save) {
  try {
    save(std::string(folder()));
  } catch (const std::exception&) {
    if (!follow_folder()) throw;
    save(std::string(folder_.path()));
  }
}

void RunOutput::write_report(const Task& task, const Findings& findings) {
  try {
    write([&](const std::string& folder) { write_run_page(folder, task, findings); });
  } catch (const std::exception& error) {
    tell_user(fmt::format("the report was not written, but nothing else is lost: {}", error.what()));
  }
}

bool RunOutput::follow_folder() {
  const std::string before = folder_.path();
  const RunFolder::Change change = folder_.follow();
  if (change == RunFolder::Change::none) return false;
  const bool is_new = change == RunFolder::Change::replaced;
  reporter_->say(fmt::format("Notice: {} was {}, so the run now writes to {}", before,
                             is_new ? "deleted" : "renamed", folder_.path()));
  if (is_new) {
    write_file(folder_.path() + "/" + kDescriptionName, description_);
    reporter_->move_to(folder_.path());
    has_lost_files_ = true;
  }
  return true;
}

}  // namespace ringlet
