#include <ringlet/train/run_folder.hpp>

#include <fcntl.h>
#include <fmt/chrono.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstring>
#include <filesystem>
#include <thread>

#include <ringlet/core/backend.hpp>
#include <ringlet/core/error.hpp>
#include <ringlet/core/file.hpp>
#include <ringlet/core/version.hpp>
#include <ringlet/io/json_text.hpp>

namespace ringlet {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

// Returns whether the folder is new.
bool make_folder(const std::string& path) {
  std::error_code error;
  const bool made = fs::create_directories(path, error);
  if (error) {
    fail<InputError>("cannot make the folder {}: {}; choose another with --out", path, error.message());
  }
  return made;
}

std::string existing_or_new_folder(const std::string& path) {
  if (!path.empty()) {
    make_folder(path);
    return path;
  }
  const std::string stem = fmt::format("runs/{}-{:%Y%m%d-%H%M%S}", program_invocation_short_name,
                                       fmt::localtime(std::time(nullptr)));
  std::string candidate = stem;
  for (int number = 2; !make_folder(candidate); ++number) candidate = fmt::format("{}-{}", stem, number);
  return candidate;
}

std::string json_object(const Metadata& members, const std::string& indent) {
  std::string text;
  for (const auto& [key, value] : members) {
    text += fmt::format("{}\n{}  {}: {}", text.empty() ? "" : ",", indent, json_string(key), value);
  }
  return "{" + text + "\n" + indent + "}";
}

}  // namespace

RunFolder::Lock::Lock(const std::string& folder)
    : descriptor_(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)) {
  if (descriptor_ < 0) fail<InputError>("cannot open the folder {}: {}", folder, std::strerror(errno));
  // A job that has just been killed may take a moment to go. A file system without locks is no obstacle.
  const auto deadline = std::chrono::steady_clock::now() + 2s;
  while (flock(descriptor_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    if (std::chrono::steady_clock::now() > deadline) {
      close(descriptor_);
      fail<InputError>("another job is using {}; wait for it to end, or choose another --out", folder);
    }
    std::this_thread::sleep_for(10ms);
  }
}

RunFolder::Lock::~Lock() { close(descriptor_); }

RunFolder::RunFolder(const std::string& path, bool resume)
    : path_(existing_or_new_folder(path)), lock_(path_) {
  if (access(path_.c_str(), W_OK) != 0) {
    fail<InputError>("cannot write into {}: {}", path_, std::strerror(errno));
  }
  if (resume && fs::exists(checkpoint())) return;
  // A run writes its checkpoint before any weights, so weights alone are not the remains of a killed run.
  for (const std::string& weights : {last_weights(), best_weights(), path_ + "/best"}) {
    if (resume && fs::exists(weights)) {
      fail<InputError>(
          "{} has no checkpoint to resume, and a new run would overwrite {}; to train on from those "
          "weights, give them to --init with another --out",
          path_, weights);
    }
  }
  for (const char* name : {"checkpoint.safetensors", "model.safetensors", "best.safetensors", "best",
                           "metrics.jsonl", "run.json"}) {
    if (!resume && fs::exists(path_ + "/" + name)) {
      fail<InputError>("{} already holds a run ({}); add --resume to continue it, or choose another --out",
                       path_, name);
    }
  }
}

void RunFolder::describe_run(World& world, const Metadata& settings, const TaskTraits& traits) const {
  constexpr const char* kDevices[] = {"cpu", "cuda", "sim"};
  const Metadata data = {{"fingerprint", json_string(traits.fingerprint)},
                         {"samples", std::to_string(traits.samples)}};
  const Metadata hardware = {{"device", json_string(kDevices[static_cast<int>(world.device())])},
                             {"description", json_string(backend().description())},
                             {"ranks", std::to_string(world.size())},
                             {"ranks_on_this_host", std::to_string(world.local_size())},
                             {"threads_per_rank", std::to_string(world.threads())},
                             {"backend", json_string(world.group().name())}};
  const Metadata run = {{"program", json_string(program_invocation_short_name)},
                        {"version", json_string(version())},
                        {"settings", json_object(settings, "  ")},
                        {"data", json_object(data, "  ")},
                        {"hardware", json_object(hardware, "  ")}};
  write_file(path_ + "/run.json", json_object(run, "") + "\n");
}

}  // namespace ringlet
