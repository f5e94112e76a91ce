#include <ringlet/train/run_folder.hpp>

#include <fcntl.h>
#include <fmt/chrono.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstring>
#include <filesystem>
#include <thread>
#include <utility>

#include <ringlet/core/error.hpp>
#include <ringlet/core/file.hpp>
#include <ringlet/train/report/tensorboard.hpp>
#include <ringlet/train/run_description.hpp>

namespace ringlet {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr const char* kBestFolderName = "best";  // for what `Task::on_best` writes
constexpr const char* kOwnNames[] = {kCheckpointName, kLastWeightsName, kBestWeightsName, kBestFolderName,
                                     kMetricsName,    kDescriptionName, kTraceName,       kReportName};

// Returns whether the folder is new.
bool make_folder(const std::string& path) {
  std::error_code error;
  const bool made = fs::create_directories(path, error);
  if (error) {
    fail<InputError>("cannot make the folder {}: {}; choose another with --out", path, error.message());
  }
  return made;
}

std::string new_folder(const std::string& stem) {
  std::string candidate = stem;
  for (int number = 2; !make_folder(candidate); ++number) candidate = fmt::format("{}-{}", stem, number);
  return candidate;
}

std::string new_folder_under_runs() {
  return new_folder(fmt::format("runs/{}-{:%Y%m%d-%H%M%S}", program_invocation_short_name,
                                fmt::localtime(std::time(nullptr))));
}

// Never the deleted folder's own name, which is free for the next run.
std::string new_folder_in_place_of(std::string path) {
  while (path.size() > 1 && path.ends_with('/')) path.pop_back();
  try {
    return new_folder(path + "-recovered");
  } catch (const InputError&) {
    return new_folder_under_runs();
  }
}

int open_and_lock(const std::string& folder) {
  const int descriptor = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) fail<InputError>("cannot open the folder {}: {}", folder, std::strerror(errno));
  // A job that has just been killed may take a moment to go. A file system without locks is no obstacle.
  const auto deadline = std::chrono::steady_clock::now() + 2s;
  while (flock(descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    if (std::chrono::steady_clock::now() > deadline) {
      close(descriptor);
      fail<InputError>("another job is using {}; wait for it to end, or choose another --out", folder);
    }
    std::this_thread::sleep_for(10ms);
  }
  return descriptor;
}

bool has(const std::string& folder, const char* name) {
  return fs::exists(fs::symlink_status(fs::path(folder) / name));
}

bool is_own_log(const std::string& path) {
  constexpr std::string_view kStart = R"({"event":")";
  return fs::is_regular_file(path) && kStart.starts_with(InputFile(path).head(kStart.size()));
}

// A run writes run.json before anything else, and its checkpoint before any weights.
void refuse_foreign_files(const std::string& folder) {
  const bool is_described = read_run_description(folder).has_value();
  const bool holds_run = is_described || has(folder, kCheckpointName);
  for (const auto& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    bool is_foreign = false;
    if (name == kDescriptionName) is_foreign = !is_described;
    if (name == kMetricsName) is_foreign = !holds_run || !is_own_log(entry.path());
    // Our weights would hide those of transformers, and our events would cut short the others' plots.
    if (name == kTraceName || name == kReportName || name.starts_with("pytorch_model.") ||
        (name.starts_with(kEventFilePrefix) && !name.ends_with(kEventFileSuffix))) {
      is_foreign = !holds_run;
    }
    if (is_foreign) {
      fail<InputError>("{} holds {}, which belongs to no run of Ringlet's; choose another --out", folder,
                       name);
    }
  }
}

void refuse_to_overwrite(const std::string& folder, bool resume) {
  if (access(folder.c_str(), W_OK) != 0)
    fail<InputError>("cannot write into {}: {}", folder, std::strerror(errno));
  refuse_foreign_files(folder);
  if (!resume) {
    for (const char* name : kOwnNames) {
      if (!has(folder, name)) continue;
      fail<InputError>("{} already holds a run ({}); add --resume to continue it, or choose another --out",
                       folder, name);
    }
  }
  if (fs::exists(fs::path(folder) / kCheckpointName)) return;
  for (const char* name : {kLastWeightsName, kBestWeightsName, kBestFolderName}) {
    if (!has(folder, name)) continue;
    fail<InputError>(
        "{0} has no checkpoint to resume, and a new run would overwrite {0}/{1}; to train on from those "
        "weights, give them to --init with another --out",
        folder, name);
  }
}

}  // namespace

RunFolder::RunFolder(const std::string& path, bool resume)
    : path_(path.empty() ? new_folder_under_runs() : path) {
  make_folder(path_);
  descriptor_ = open_and_lock(path_);
  try {
    refuse_to_overwrite(path_, resume);
  } catch (...) {
    close(descriptor_);
    throw;
  }
}

RunFolder::~RunFolder() { close(descriptor_); }

bool RunFolder::is_at(const std::string& path) const {
  struct stat held{}, named{};
  return fstat(descriptor_, &held) == 0 && held.st_nlink > 0 && stat(path.c_str(), &named) == 0 &&
         held.st_dev == named.st_dev && held.st_ino == named.st_ino;
}

RunFolder::Change RunFolder::follow() {
  if (is_at(path_)) return Change::none;
  std::error_code error;
  const std::string present = fs::read_symlink(fmt::format("/proc/self/fd/{}", descriptor_), error);
  if (is_at(present)) {
    path_ = present;
    return Change::renamed;
  }
  path_ = new_folder_in_place_of(path_);
  const int deleted = std::exchange(descriptor_, open_and_lock(path_));
  if (struct stat status{}; fstat(deleted, &status) == 0)
    fchmod(descriptor_, status.st_mode);  // it may be private
  close(deleted);
  return Change::replaced;
}

void RunFolder::remove_partial_files() const {
  std::error_code error;
  for (const auto& entry : fs::directory_iterator(path_)) {
    const std::string name = entry.path().filename();
    if (std::ranges::any_of(kOwnNames, [&](const char* own) { return is_partial_of(name, own); })) {
      fs::remove(entry, error);
    }
  }
  for (const auto& entry : fs::directory_iterator(fs::path(path_) / kBestFolderName, error)) {
    if (entry.path().extension() == ".partial") fs::remove(entry, error);
  }
}

}  // namespace ringlet
