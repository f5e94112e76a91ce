// Shuffles, votes and __syncwarp.
#include <ringlet/cuda/sim/builtins.hpp>
#include <ringlet/cuda/sim/races.hpp>
#include <ringlet/cuda/sim/scheduler.hpp>
#include <ringlet/cuda/sim/state.hpp>

namespace ringlet::sim {
namespace {

struct Exchange {
  uint64_t given, received;
  int source;
};

// CUDA leaves a value from an absent lane undefined. Here it is a NaN.
void exchange(const Meeting& meeting) {
  for_each_lane(meeting.lanes, [&](int lane) {
    auto& own = meeting.of<Exchange>(lane);
    own.received = meeting.has(own.source) ? meeting.of<Exchange>(own.source).given : ~uint64_t{0};
  });
}

// The warp is cut into groups of `width` lanes. A lane that would reach out of its group keeps its own value.
int source_lane(int lane, Shuffle kind, int operand, int width) {
  const int first = lane & -width, end = first + width;
  const int distance = operand & (kLanes - 1);
  switch (kind) {
    case Shuffle::up:
      return lane - distance >= first ? lane - distance : lane;
    case Shuffle::down:
      return lane + distance < end ? lane + distance : lane;
    case Shuffle::butterfly:
      return (lane ^ distance) < end ? lane ^ distance : lane;
    default:
      return first + (operand & (width - 1));
  }
}

void vote(const Meeting& meeting) {
  unsigned ballot = 0;
  for_each_lane(meeting.lanes, [&](int lane) { ballot |= meeting.of<unsigned>(lane) << lane; });
  for_each_lane(meeting.lanes, [&](int lane) { meeting.of<unsigned>(lane) = ballot; });
}

// Of the warp intrinsics, only this one orders memory.
void order_memory(const Meeting& meeting) {
  if (switches.checking) the<Races>().pass_warp_barrier(current_thread() / kLanes, meeting.lanes);
}

}  // namespace

uint64_t shuffle_bits(unsigned mask, uint64_t bits, Shuffle kind, int operand, int width) {
  if (width < 1 || width > kLanes || (width & (width - 1)) != 0) {
    kernel_fault("shuffles with a width of {}, which is not a power of two up to 32", width);
  }
  Exchange own{.given = bits, .source = source_lane(current_thread() % kLanes, kind, operand, width)};
  meet_warp(mask, exchange, &own);
  return own.received;
}

unsigned __ballot_sync(unsigned mask, int predicate) {
  unsigned ballot = predicate != 0 ? 1 : 0;
  meet_warp(mask, vote, &ballot);
  return ballot;
}

void __syncwarp(unsigned mask) { meet_warp(mask, order_memory, nullptr); }

}  // namespace ringlet::sim
