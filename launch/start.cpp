#include <ringlet/launch/start.hpp>

#include <algorithm>

#include <ringlet/core/error.hpp>
#include <ringlet/launch/device_choice.hpp>
#include <ringlet/launch/rank.hpp>
#include <ringlet/launch/report.hpp>
#include <ringlet/launch/signals.hpp>
#include <ringlet/launch/supervisor.hpp>

namespace ringlet {
namespace {

constexpr int kRanksWithoutGpus = 2;

// With --nnodes, a launcher has started one process a host, and that process starts the ranks.
void settle_node_rank(const Placement& placement, LaunchOptions& options) {
  const int nodes = *options.nnodes;
  if (placement.size > 1 && placement.size != nodes) {
    fail<InputError>(
        "--nnodes {} needs one process a host, but the launcher has started {}. Leave the flag out", nodes,
        placement.size);
  }
  if (placement.size == nodes && !options.node_rank) options.node_rank = placement.rank;
  if (!options.node_rank) fail<InputError>("--nnodes {} needs --node-rank, from 0 to {}", nodes, nodes - 1);
  if (*options.node_rank >= nodes) {
    fail<InputError>("--node-rank {} must be less than --nnodes, which is {}", *options.node_rank, nodes);
  }
  if (placement.size > 1 && options.node_rank != placement.rank) {
    fail<InputError>(
        "--node-rank {} disagrees with the launcher, which has made this host number {}. Leave the flag out",
        *options.node_rank, placement.rank);
  }
}

// CUDA starts threads, which must not be the ones to take the supervisor's signals.
DeviceChoice choose_device_quietly(LaunchOptions options) {
  const HeldSignals held;
  return choose_device(options);
}

}  // namespace

int start_job(LaunchOptions& options, std::optional<int> suggested, const std::function<void(World&)>& body) {
  Placement placement = read_placement(options);
  read_pods(placement, options);
  if (placement.launcher == Launcher::supervisor) return run_rank(placement, options, body);
  if (placement.launcher != Launcher::none && options.nnodes.value_or(1) == 1) {
    require_agreement(placement, options);
    return run_rank(placement, options, body);
  }

  options.nnodes = options.nnodes.value_or(1);
  settle_node_rank(placement, options);
  const DeviceChoice choice = choose_device_quietly(options);
  const int usual = choice.device == Device::cuda  ? choice.gpus
                    : choice.device == Device::sim ? std::min(choice.gpus, kRanksWithoutGpus)
                                                   : kRanksWithoutGpus;
  options.nproc = options.nproc.value_or(suggested.value_or(usual));
  if (*options.nproc < 1 || int64_t{*options.nproc} * *options.nnodes > kMostRanks) {
    fail<InputError>("a job has 1 to {} ranks, not {} on each of {} hosts", kMostRanks, *options.nproc,
                     *options.nnodes);
  }
  if (options.local_rank >= 0 && (options.local_rank > 0 || options.nproc > 1)) {
    fail<InputError>(
        "--local-rank {} needs a launcher: this process numbers its ranks itself. CUDA_VISIBLE_DEVICES "
        "chooses GPUs",
        *options.local_rank);
  }
  require_gpus(choice, *options.nproc, options);
  // A single rank stays in this process, where a debugger finds it.
  if (*options.nproc == 1 && options.nnodes == 1 && options.max_restarts == 0)
    return run_rank({.local_size = 1}, options, body);
  return supervise(options);
}

}  // namespace ringlet
