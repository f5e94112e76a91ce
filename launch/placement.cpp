#include <ringlet/launch/placement.hpp>

#include <unistd.h>

#include <charconv>
#include <limits>

#include <ringlet/comm/control/bytes.hpp>
#include <ringlet/core/environment.hpp>
#include <ringlet/core/error.hpp>
#include <ringlet/launch/processes.hpp>

namespace ringlet {
namespace {

constexpr int kDefaultPort = 29500;

// A launcher's names for the same four numbers.
struct Convention {
  Launcher launcher;
  const char *rank, *size, *local_rank, *local_size;
};

// Launchers nest, as with torchrun under srun, so the innermost comes first.
constexpr Convention kConventions[] = {
    {Launcher::by_hand, "RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE"},
    {Launcher::mpi, "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK",
     "OMPI_COMM_WORLD_LOCAL_SIZE"},
    {Launcher::mpi, "PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"},
    // A batch script has SLURM_PROCID and SLURM_NTASKS too; only srun sets the step's count.
    {Launcher::slurm, "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID", ""},
};

std::optional<int> number_in(const char* name, int low, int high) {
  const std::string text = variable(name);
  if (text.empty()) return std::nullopt;
  int number = 0;
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || stop != text.data() + text.size() || number < low || number > high) {
    fail<InputError>("the variable {} must be a whole number from {} to {}, not '{}'", name, low, high, text);
  }
  return number;
}

bool applies(const Convention& convention) {
  // srun sets PMI's variables as well, but its own say more.
  const bool pmi_of_srun = std::string_view(convention.rank) == "PMI_RANK" &&
                           variable(convention.local_size).empty() &&
                           !variable("SLURM_STEP_NUM_TASKS").empty();
  return !variable(convention.rank).empty() && !variable(convention.size).empty() && !pmi_of_srun;
}

std::string job_of(Launcher launcher) {
  switch (launcher) {
    case Launcher::supervisor:
      return variable(kJobVariable);
    case Launcher::torchrun:
      return variable("TORCHELASTIC_RUN_ID");
    case Launcher::mpi:
      return variable("PMIX_NAMESPACE") + variable("OMPI_MCA_ess_base_jobid");
    case Launcher::slurm:
      return variable("SLURM_JOB_ID") + "." + variable("SLURM_STEP_ID");
    default:
      return "";
  }
}

Placement read_convention(const Convention& convention) {
  Placement placement{convention.launcher};
  if (convention.launcher == Launcher::by_hand) {
    if (!variable("TORCHELASTIC_RUN_ID").empty()) placement.launcher = Launcher::torchrun;
    if (!variable(kBoardVariable).empty()) placement.launcher = Launcher::supervisor;
  }
  placement.size = *number_in(convention.size, 1, kMostRanks);
  placement.rank = *number_in(convention.rank, 0, placement.size - 1);
  placement.local_rank = number_in(convention.local_rank, 0, kMostRanks - 1);
  placement.local_size = number_in(convention.local_size, 1, placement.size);
  if (convention.launcher == Launcher::slurm && variable("SLURM_STEP_NUM_NODES") == "1") {
    placement.local_size = placement.size;
  }
  if (placement.launcher == Launcher::torchrun)
    placement.node_rank = number_in("GROUP_RANK", 0, kMostRanks - 1);
  if (placement.launcher == Launcher::slurm)
    placement.node_rank = number_in("SLURM_NODEID", 0, kMostRanks - 1);
  placement.job = job_of(placement.launcher);
  const bool has_agent = placement.launcher == Launcher::torchrun || placement.launcher == Launcher::mpi;
  const bool has_local_rank = !variable(convention.local_rank).empty();
  placement.launcher_pid = has_agent && has_local_rank ? ancestor_that_set(convention.local_rank) : getppid();
  placement.is_killed_soon = std::string_view(convention.rank).starts_with("OMPI");
  return placement;
}

// `srun --pty bash` counts all tasks of its step, though only the shell is left. A step that is started from
// that shell inherits the mark, but its tasks have no terminal.
bool is_in_slurm_shell(const Placement& placement) {
  if (placement.rank != 0 || variable("SLURM_PTY_PORT").empty()) return false;
  const std::optional<int> task = number_in("SLURM_TASK_PID", 1, std::numeric_limits<int>::max());
  return !task || (*task != getpid() && has_terminal(*task).value_or(true));
}

// A name that the ranks of this job work out alike, and those of any other job on the host do not.
std::string local_name(const Placement& placement, const LaunchOptions& options) {
  std::string identity = placement.job + "/" + options.job_id;
  if (placement.launcher == Launcher::torchrun || placement.job.empty()) {
    const std::string port = variable("MASTER_PORT");
    const bool port_is_ours = placement.launcher != Launcher::mpi && !port.empty();
    identity += port_is_ours ? port + "/" + variable("TORCHELASTIC_RESTART_COUNT")
                             : std::to_string(placement.launcher_pid);
  }
  return fmt::format("ringlet-{}-{:08x}", geteuid(), comm::hash_of(identity));
}

comm::Endpoint network_endpoint(const Placement& placement, const LaunchOptions& options) {
  std::string host = options.master_addr.empty() ? variable("MASTER_ADDR") : options.master_addr;
  std::optional<int> port = options.master_port ? options.master_port : number_in("MASTER_PORT", 1, 65535);
  if (placement.launcher == Launcher::slurm || (options.nnodes > 1 && !variable("SLURM_STEP_ID").empty())) {
    if (host.empty()) host = first_slurm_host(variable("SLURM_STEP_NODELIST"));
    // Below the ports that Linux hands out, and different for the jobs that share a node.
    if (!port) port = 15000 + static_cast<int>(comm::hash_of(job_of(Launcher::slurm)) % 14000);
  }
  if (host.empty() && placement.local_size == placement.size) host = "localhost";
  if (host.empty()) {
    fail<InputError>("a job of {} ranks needs the host of rank 0: give --master-addr, or set MASTER_ADDR",
                     placement.size);
  }
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  return {host, port.value_or(kDefaultPort)};
}

}  // namespace

Placement read_placement(const LaunchOptions& options) {
  for (const Convention& convention : kConventions) {
    if (!applies(convention)) continue;
    Placement placement = read_convention(convention);
    if (options.local_rank >= 0 && placement.launcher != Launcher::supervisor) {
      placement.local_rank = options.local_rank;
    }
    // One task is how `srun` gives a shell or a whole node to a program.
    const bool is_alone =
        placement.launcher == Launcher::slurm && (placement.size == 1 || is_in_slurm_shell(placement));
    return is_alone ? Placement{} : placement;
  }
  // Going on would train a whole job in each of the processes that were meant to be its ranks.
  if (!variable("PMI_ID").empty()) {
    fail<InputError>("mpirun has not told this process the size of its job: start it without -pmi-port");
  }
  if (!variable("RANK").empty()) fail<InputError>("the variable RANK is set, but WORLD_SIZE is not");
  if (number_in("WORLD_SIZE", 1, kMostRanks) > 1 && options.nnodes.value_or(1) == 1) {
    fail<InputError>("the variable WORLD_SIZE is set, but RANK is not");
  }
  return {};
}

void read_pods(Placement& placement, LaunchOptions& options) {
  if (placement.launcher != Launcher::by_hand || placement.local_rank || placement.local_size) return;
  // An elastic job's is a range, and its pods run torchrun.
  const bool is_told =
      variable("PET_NNODES").find(':') == std::string::npos && !variable("PET_NNODES").empty();
  const std::optional<int> pods = is_told ? number_in("PET_NNODES", 1, kMostRanks) : options.nnodes;
  if (!pods || *pods >= placement.size || placement.size % *pods != 0 || placement.rank >= *pods) return;
  const int each = placement.size / *pods;
  if (!is_told && (*pods == 1 || options.nproc != each)) return;
  if (options.nnodes.value_or(*pods) != *pods || options.nproc.value_or(each) != each) {
    fail<InputError>(
        "--nnodes or --nproc disagrees with the job, which has {} pods of {} ranks. Leave them out", *pods,
        each);
  }
  options.nnodes = pods;
  options.nproc = each;
  placement = {
      .launcher = *pods > 1 ? Launcher::by_hand : Launcher::none, .rank = placement.rank, .size = *pods};
}

void require_agreement(const Placement& placement, const LaunchOptions& options) {
  if (placement.launcher == Launcher::none || placement.launcher == Launcher::supervisor) return;
  const auto refuse = [](const char* flag, int value, const std::string& fact) {
    fail<InputError>("{} {} disagrees with the launcher, which {}. Leave the flag out", flag, value, fact);
  };
  if (options.max_restarts > 0) {
    fail<InputError>(
        "--max-restarts needs ranks that this program starts, with --nproc and --nnodes. Under a launcher, "
        "use its own restarts, with --out DIR --resume");
  }
  const int most_here = placement.local_size.value_or(placement.size);
  if (options.nproc && (placement.local_size ? options.nproc != most_here : options.nproc > most_here)) {
    refuse("--nproc", *options.nproc,
           fmt::format("has started {} rank{} {}", most_here, most_here == 1 ? "" : "s",
                       placement.local_size ? "on this host" : "in all"));
  }
  if (options.nnodes == 1 && most_here < placement.size) refuse("--nnodes", 1, "uses several hosts");
  if (options.node_rank && placement.node_rank && options.node_rank != placement.node_rank) {
    refuse("--node-rank", *options.node_rank,
           fmt::format("has made this host number {}", *placement.node_rank));
  }
}

comm::Meeting plan_meeting(const Placement& placement, const LaunchOptions& options) {
  comm::Meeting meeting{.rank = placement.rank,
                        .size = placement.size,
                        .job = placement.job + "/" + options.job_id,
                        .timeout = options.timeout};
  // One host needs no port, and opens one only when a flag asks for it.
  if (options.master_addr.empty() && !options.master_port &&
      (placement.size == 1 || placement.local_size == placement.size)) {
    meeting.endpoint.local_name = local_name(placement, options);
    return meeting;
  }
  meeting.endpoint = network_endpoint(placement, options);
  meeting.behind_torch_store = placement.launcher == Launcher::torchrun &&
                               variable("TORCHELASTIC_USE_AGENT_STORE") == "True" &&
                               meeting.endpoint.port == number_in("MASTER_PORT", 1, 65535);
  return meeting;
}

std::string first_slurm_host(const std::string& list) {
  std::string host;
  for (size_t at = 0; at < list.size() && list[at] != ','; ++at) {
    if (list[at] != '[') {
      host += list[at];
      continue;
    }
    const size_t close = list.find(']', at);
    if (close == std::string::npos) fail<InputError>("cannot read Slurm's list of hosts, '{}'", list);
    host += list.substr(at + 1, list.find_first_of("-,]", at) - at - 1);
    at = close;
  }
  return host;
}

}  // namespace ringlet
