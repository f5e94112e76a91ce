#include <ringlet/core/memory_limit.hpp>

#include <sys/resource.h>

#include <algorithm>
#include <atomic>
#include <fstream>
#include <limits>
#include <optional>

#include <ringlet/core/error.hpp>

namespace ringlet {
namespace {

constexpr size_t kNoLimit = std::numeric_limits<size_t>::max() / 4;

std::atomic<int> ranks_on_host = 1;

size_t left_of(size_t limit, size_t used) { return limit - std::min(used, limit); }

// The number after `key` in a file of words, or with no key the number that opens it.
std::optional<size_t> read_number(const std::string& path, const std::string& key = "") {
  std::ifstream file(path);
  for (std::string word; word != key;) {
    if (!(file >> word)) return std::nullopt;
  }
  size_t number = 0;
  return file >> number ? std::optional(number) : std::nullopt;
}

size_t read_kibibytes(const std::string& path, const char* key, size_t otherwise) {
  const std::optional<size_t> kibibytes = read_number(path, key);
  return kibibytes ? *kibibytes * 1024 : otherwise;
}

// Version 2 of control groups limits memory and swap apart, and version 1 limits memory and the sum of both.
struct Limits {
  SystemMemory memory, swap, both{kNoLimit, kNoLimit};
};

void tighten(SystemMemory& memory, const std::string& limit_file, const std::string& usage_file,
             size_t cache) {
  const size_t limit = read_number(limit_file).value_or(kNoLimit);
  if (limit >= kNoLimit) return;
  memory.capacity = std::min(memory.capacity, limit);
  memory.available = std::min(memory.available, left_of(limit + cache, read_number(usage_file).value_or(0)));
}

// The page cache, and the kernel's caches of names and inodes, which a folder of many pictures fills.
size_t reclaimable(const std::string& files, const std::string& prefix) {
  size_t bytes = 0;
  for (const char* key : {"active_file", "inactive_file", "slab_reclaimable"}) {
    bytes += read_number(files + "stat", prefix + key).value_or(0);
  }
  return bytes;
}

// A control group is bound by its own limits and by those of all the groups above it.
void apply_group(const std::string& root, bool version2, std::string group, Limits& limits) {
  for (;; group.resize(group.rfind('/'))) {
    const std::string files =
        fmt::format("{}/sys/fs/cgroup{}{}/memory.", root, version2 ? "" : "/memory", group);
    const size_t cache = reclaimable(files, version2 ? "" : "total_");
    if (version2) {
      tighten(limits.memory, files + "max", files + "current", cache);
      tighten(limits.swap, files + "swap.max", files + "swap.current", 0);
    } else {
      tighten(limits.memory, files + "limit_in_bytes", files + "usage_in_bytes", cache);
      tighten(limits.both, files + "memsw.limit_in_bytes", files + "memsw.usage_in_bytes", cache);
    }
    if (group.find('/') == std::string::npos) return;
  }
}

}  // namespace

SystemMemory system_memory(const std::string& root) {
  const auto machine = [&](const char* key, size_t otherwise) {
    return read_kibibytes(root + "/proc/meminfo", key, otherwise);
  };
  Limits limits{.memory = {machine("MemTotal:", kNoLimit), machine("MemAvailable:", kNoLimit)},
                .swap = {machine("SwapTotal:", 0), machine("SwapFree:", 0)}};

  std::ifstream groups(root + "/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const size_t path = line.find(":/");
    if (path == std::string::npos) continue;
    const std::string controllers = line.substr(0, path);
    if (controllers == "0:" || controllers.ends_with(":memory")) {
      apply_group(root, controllers == "0:", line.substr(path + 1), limits);
    }
  }
  return {std::min(limits.memory.capacity + limits.swap.capacity, limits.both.capacity),
          std::min(limits.memory.available + limits.swap.available, limits.both.available)};
}

void share_memory_among(int ranks) { ranks_on_host = std::max(ranks, 1); }

size_t spare_memory(const std::string& root) {
  const auto used = [&](const char* key) { return read_kibibytes(root + "/proc/self/status", key, 0); };
  const SystemMemory system = system_memory(root);
  // What is free is not divided, since the other ranks may have taken their part already.
  size_t spare = std::min(system.available,
                          left_of(system.capacity / ranks_on_host, used("RssAnon:") + used("VmSwap:")));
  for (const auto& [resource, key] : {std::pair{RLIMIT_AS, "VmSize:"}, std::pair{RLIMIT_DATA, "VmData:"}}) {
    rlimit limit{};
    if (getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY) {
      spare = std::min(spare, left_of(limit.rlim_cur, used(key)));
    }
  }
  return spare;
}

void require_memory(double bytes, std::string_view what) {
  if (bytes < 16 << 20) return;  // not worth reading the files
  const auto spare = static_cast<double>(spare_memory());
  if (bytes <= spare) return;
  const int ranks = ranks_on_host;
  fail<InputError>("{} needs {} of memory, but only {} is free{}", what, size_text(bytes), size_text(spare),
                   ranks > 1 ? fmt::format(" for each of the {} ranks on this host", ranks) : "");
}

std::string size_text(double bytes) {
  if (bytes < 1024) return fmt::format("{:.0f} bytes", bytes);
  for (const char* unit : {"KiB", "MiB", "GiB"}) {
    bytes /= 1024;
    if (bytes < 1024) return fmt::format("{:.1f} {}", bytes, unit);
  }
  return fmt::format("{:.4g} TiB", bytes / 1024);
}

}  // namespace ringlet
