// Which ranks share this rank's host, cores and GPUs. Launchers say only part of that, so the ranks compare.
#pragma once

#include <string>
#include <vector>

#include <ringlet/launch/cores.hpp>
#include <ringlet/launch/placement.hpp>

namespace ringlet {

// What one rank tells the others.
struct Seat {
  std::string machine;       // the same for ranks on one running kernel
  std::string host;          // the same where they also share a user, processes and a network
  std::string visible_gpus;  // CUDA_VISIBLE_DEVICES
  int local_rank = -1;       // where its launcher says
  Cores cores;

  static Seat of_this_process(const Placement& placement);
  std::string packed() const;
  static Seat unpacked(const std::string& bytes);
};

class Layout {
 public:
  Layout(std::vector<Seat> seats, int rank) : seats_(std::move(seats)), rank_(rank) {}

  bool one_host() const { return local_size() == static_cast<int>(seats_.size()); }
  int local_size() const;
  // This rank's place among those of its host, whatever the launcher calls it.
  int local_rank() const;
  // This host's place among the hosts, in the order of their first ranks.
  int host_number() const;
  // The cores that fall to this rank; under 1 when ranks outnumber them.
  double cores() const;
  // How many ranks choose from the same GPUs as this one, itself included.
  int gpu_rivals() const { return static_cast<int>(rivals().size()); }
  // Which of the `usable` GPUs this rank takes.
  int gpu(int usable) const;

 private:
  template <class Test>
  std::vector<int> ranks_where(const Test& test) const;
  std::vector<int> neighbours() const;
  std::vector<int> rivals() const;
  int place_among(const std::vector<int>& ranks) const;

  std::vector<Seat> seats_;
  int rank_;
};

}  // namespace ringlet
