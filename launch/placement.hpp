// Reads this process's place in a job from the variables that launchers set.
#pragma once

#include <sys/types.h>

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
  pid_t launcher_pid = 0;       // of torchrun's or mpirun's process on this host, behind any script
  bool is_killed_soon = false;  // after a signal
};

// Throws an InputError for variables that are malformed or contradict each other.
Placement read_placement(const LaunchOptions& options);

// Kubernetes' PyTorchJob starts one process a pod, with the pod's number as RANK and all ranks as WORLD_SIZE.
// If `placement` is of that kind, it becomes one of a process a host, and `options` say what that must start.
void read_pods(Placement& placement, LaunchOptions& options);

// Under another launcher, throws an InputError for a flag that disagrees with what `placement` knows.
void require_agreement(const Placement& placement, const LaunchOptions& options);

// Where and as what this rank meets the others.
comm::Meeting plan_meeting(const Placement& placement, const LaunchOptions& options);

// The first host of a Slurm list such as "n[01-03,07],m5".
std::string first_slurm_host(const std::string& list);

}  // namespace ringlet
