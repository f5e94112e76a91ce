// The simulator's switches and counters. Each call first finishes the work that is queued.
#pragma once

#include <cstdint>
#include <functional>

namespace ringlet::sim {

// Examine every load and store: for bounds, alignment, unwritten memory and races.
// It covers the memory that is allocated from then on; older memory counts as written.
void enable_checks(bool enabled);

// Run blocks, warps and lanes from last to first. A correct kernel gives the same result.
void reverse_order(bool reversed);

// The architecture that the simulated GPUs report: 90, for sm_90, unless set.
void set_compute_capability(int capability);

// Launchers size their grids by the number of multiprocessors. With few, the kernels' loops stride. With as
// many as an H100 has, tiles shrink and sums are split. Tests need both.
inline constexpr int kFewMultiprocessors = 4, kManyMultiprocessors = 132;
// The number that backends made from then on see: few, unless set.
void set_multiprocessors(int count);

// A request is one load or store instruction, executed by one warp.
struct GlobalTraffic {
  int64_t requests = 0;
  int64_t sectors = 0;  // the 32-byte pieces that the requests touched: what the memory system moves
  int64_t bytes = 0;    // the distinct bytes that each request asked for

  double sectors_per_request() const { return requests == 0 ? 0 : static_cast<double>(sectors) / requests; }
  int64_t bytes_moved() const { return sectors * 32; }
  // 1 when fully coalesced.
  double efficiency() const { return sectors == 0 ? 1 : static_cast<double>(bytes) / bytes_moved(); }
};

struct SharedTraffic {
  int64_t requests = 0;
  int64_t bank_conflicts = 0;  // the extra passes needed because lanes wanted different words of one bank
};

struct Counters {
  int64_t launches = 0;
  int64_t barriers = 0;  // each __syncthreads, once per block
  GlobalTraffic global_loads, global_stores;
  SharedTraffic shared_loads, shared_stores;
};

// Runs the kernels that `work` launches, and returns what they did. Throws if one of them faults.
Counters count(const std::function<void()>& work);

}  // namespace ringlet::sim
