#include <ringlet/cpu/memory.hpp>

#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <limits>
#include <optional>

#include <ringlet/core/error.hpp>

namespace ringlet::cpu {
namespace {

constexpr size_t kMiB = size_t{1} << 20;
constexpr size_t kHugePage = 2 * kMiB;
constexpr size_t kAlignment = 64;
constexpr size_t kNoLimit = std::numeric_limits<size_t>::max() / 4;

// Under AddressSanitizer each tensor comes from its heap, where all that is not handed out is poisoned.
#ifdef __SANITIZE_ADDRESS__
constexpr bool kCached = false;
#else
constexpr bool kCached = true;
#endif

// The number after `key` in a file of words, or with no key the number that opens it.
std::optional<size_t> read_number(const std::string& path, const std::string& key = "") {
  std::ifstream file(path);
  for (std::string word; word != key;) {
    if (!(file >> word)) return std::nullopt;
  }
  size_t number = 0;
  return file >> number ? std::optional(number) : std::nullopt;
}

struct GroupFiles {
  const char *mount, *limit, *usage, *active_cache, *inactive_cache;
};

constexpr GroupFiles kVersion1{"/sys/fs/cgroup/memory", "/memory.limit_in_bytes", "/memory.usage_in_bytes",
                               "total_active_file", "total_inactive_file"};
constexpr GroupFiles kVersion2{"/sys/fs/cgroup", "/memory.max", "/memory.current", "active_file",
                               "inactive_file"};

// A control group is bound by its own limit and by those of all the groups above it.
void apply_group_limits(const std::string& root, const GroupFiles& files, std::string group,
                        SystemMemory& memory) {
  for (;; group.resize(group.rfind('/'))) {
    const std::string folder = fmt::format("{}{}{}", root, files.mount, group);
    if (const size_t limit = read_number(folder + files.limit).value_or(kNoLimit); limit < kNoLimit) {
      const size_t usage = read_number(folder + files.usage).value_or(0);
      const size_t cache = read_number(folder + "/memory.stat", files.active_cache).value_or(0) +
                           read_number(folder + "/memory.stat", files.inactive_cache).value_or(0);
      memory.capacity = std::min(memory.capacity, limit);
      memory.available = std::min(memory.available, limit + cache - std::min(usage, limit + cache));
    }
    if (group.find('/') == std::string::npos) return;
  }
}

// Linux grants almost any mapping, and kills the process later, when it touches more than there is.
// Pages that are mapped but still untouched do not count as used, hence the second test.
bool fits(size_t bytes, size_t reserved) {
  if (bytes >= kNoLimit) return false;
  if (reserved + bytes <= 32 * kMiB) return true;  // not worth reading the files
  const SystemMemory memory = system_memory();
  return bytes <= memory.available && reserved + bytes <= memory.capacity;
}

// Huge pages need aligned addresses, so it maps too much and cuts off both ends.
void* map_segment(size_t bytes) {
  void* mapped = mmap(nullptr, bytes + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  const size_t lead = (kHugePage - reinterpret_cast<uintptr_t>(mapped) % kHugePage) % kHugePage;
  std::byte* segment = static_cast<std::byte*>(mapped) + lead;
  if (lead > 0) munmap(mapped, lead);
  munmap(segment + bytes, kHugePage - lead);
  madvise(segment, bytes, MADV_HUGEPAGE);  // small pages do if it is refused
  return segment;
}

}  // namespace

SystemMemory system_memory(const std::string& root) {
  const auto machine = [&](const char* key, size_t otherwise) {
    const std::optional<size_t> kibibytes = read_number(root + "/proc/meminfo", key);
    return kibibytes ? *kibibytes * 1024 : otherwise;
  };
  SystemMemory memory{machine("MemTotal:", kNoLimit), machine("MemAvailable:", kNoLimit)};

  std::ifstream groups(root + "/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const size_t path = line.find(":/");
    if (path == std::string::npos) continue;
    const std::string controllers = line.substr(0, path);
    if (controllers == "0:") apply_group_limits(root, kVersion2, line.substr(path + 1), memory);
    if (controllers.ends_with(":memory")) apply_group_limits(root, kVersion1, line.substr(path + 1), memory);
  }
  return {memory.capacity + machine("SwapTotal:", 0), memory.available + machine("SwapFree:", 0)};
}

Memory::Memory()
    : cache_({.allocate =
                  [this](size_t bytes) {
                    return fits(bytes, cache_.reserved_bytes()) ? map_segment(bytes) : nullptr;
                  },
              .release = [](void* segment, size_t bytes) { munmap(segment, bytes); },
              .alignment = kAlignment}) {}

void* Memory::allocate(size_t bytes) {
  if (kCached) return cache_.allocate(bytes);
  void* memory = nullptr;
  if (!fits(bytes, 0) || posix_memalign(&memory, kAlignment, bytes) != 0) {
    fail<OutOfMemory>("out of memory: asked for {} MiB", bytes / kMiB);
  }
  return memory;
}

void Memory::release(void* memory) {
  if (kCached) return cache_.release(memory);
  std::free(memory);
}

}  // namespace ringlet::cpu
