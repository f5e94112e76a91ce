#include <ringlet/launch/layout.hpp>

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <set>

#include <ringlet/comm/control/bytes.hpp>
#include <ringlet/core/environment.hpp>

namespace ringlet {
namespace {

ino_t namespace_of(const char* path) {
  struct stat status{};
  stat(path, &status);
  return status.st_ino;
}

}  // namespace

Seat Seat::of_this_process(const Placement& placement) {
  std::string machine;
  if (!(std::ifstream("/proc/sys/kernel/random/boot_id") >> machine)) machine = comm::host_name();
  const std::string host = fmt::format("{} {} {} {} {}", machine, comm::host_name(), geteuid(),
                                       namespace_of("/proc/self/ns/pid"), namespace_of("/proc/self/ns/net"));
  return {machine, host, variable("CUDA_VISIBLE_DEVICES"), placement.local_rank.value_or(-1),
          Cores::of_this_process()};
}

std::string Seat::packed() const {
  return comm::pack({machine, host, visible_gpus, comm::bytes_of(local_rank), comm::bytes_of(cores.affinity),
                     comm::bytes_of(cores.quota.value_or(0))});
}

Seat Seat::unpacked(const std::string& bytes) {
  const std::vector<std::string> fields = comm::unpack(bytes, 6);
  const auto quota = comm::from_bytes<double>(fields[5]);
  return {fields[0], fields[1], fields[2], comm::from_bytes<int>(fields[3]),
          Cores{comm::from_bytes<cpu_set_t>(fields[4]), quota > 0 ? std::optional(quota) : std::nullopt}};
}

template <class Test>
std::vector<int> Layout::ranks_where(const Test& test) const {
  std::vector<int> ranks;
  for (size_t rank = 0; rank < seats_.size(); ++rank) {
    if (test(seats_[rank], seats_[rank_])) ranks.push_back(static_cast<int>(rank));
  }
  return ranks;
}

std::vector<int> Layout::neighbours() const {
  return ranks_where([](const Seat& seat, const Seat& own) { return seat.host == own.host; });
}

std::vector<int> Layout::rivals() const {
  return ranks_where([](const Seat& seat, const Seat& own) {
    return seat.host == own.host && seat.visible_gpus == own.visible_gpus;
  });
}

int Layout::place_among(const std::vector<int>& ranks) const {
  return static_cast<int>(std::ranges::find(ranks, rank_) - ranks.begin());
}

int Layout::local_size() const { return static_cast<int>(neighbours().size()); }

int Layout::local_rank() const { return place_among(neighbours()); }

int Layout::host_number() const {
  std::set<std::string> earlier;
  for (int rank = 0; seats_[rank].host != seats_[rank_].host; ++rank) earlier.insert(seats_[rank].host);
  return static_cast<int>(earlier.size());
}

double Layout::cores() const {
  const std::vector<int> on_same_cores = ranks_where([](const Seat& seat, const Seat& own) {
    return seat.machine == own.machine && seat.cores.overlap(own.cores);
  });
  return seats_[rank_].cores.share(static_cast<int>(on_same_cores.size()), local_size());
}

// The launcher's local rank is the GPU's number, as in PyTorch scripts, if that gives each rival its own.
int Layout::gpu(int usable) const {
  const std::vector<int> ranks = rivals();
  std::set<int> asked;
  for (const int rank : ranks) {
    if (const int gpu = seats_[rank].local_rank; gpu >= 0 && gpu < usable) asked.insert(gpu);
  }
  return asked.size() == ranks.size() ? seats_[rank_].local_rank : place_among(ranks) % usable;
}

}  // namespace ringlet
