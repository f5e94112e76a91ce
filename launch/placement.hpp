// Reads this process's place in a job from the variables that launchers set.
#pragma once

#include <optional>
#include <string>

#include <ringlet/comm/control/rendezvous.hpp>
#include <ringlet/launch/options.hpp>

namespace ringlet {

enum class Launcher { none, supervisor, torchrun, by_hand, mpi, slurm };

// Through these the supervisor tells a rank where its board is, and what the job is called.
inline constexpr const char* kBoardVariable = "RINGLET_BOARD";
inline constexpr const char* kJobVariable = "RINGLET_JOB";

struct Placement {
  Launcher launcher = Launcher::none;
  int rank = 0, size = 1;
  std::optional<int> local_rank, local_size, node_rank;  // where the launcher says
  std::string job;                                       // the launcher's name for it
};

// Throws an InputError for variables that are malformed or contradict each other.
Placement read_placement(const LaunchOptions& options);

// Under another launcher, throws an InputError for a flag that disagrees with what `placement` knows.
void require_agreement(const Placement& placement, const LaunchOptions& options);

// Where and as what this rank meets the others.
comm::Meeting plan_meeting(const Placement& placement, const LaunchOptions& options);

// The first host of a Slurm list such as "n[01-03,07],m5".
std::string first_slurm_host(const std::string& list);

}  // namespace ringlet
