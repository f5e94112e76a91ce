#include <ringlet/cuda/sim/control.hpp>

#include <ringlet/cuda/runtime.hpp>
#include <ringlet/cuda/sim/counters.hpp>
#include <ringlet/cuda/sim/global_memory.hpp>
#include <ringlet/cuda/sim/streams.hpp>

namespace ringlet::sim {
namespace {

// Queued work runs under the switches that it was queued under.
Lock lock_when_idle() {
  check(finish_all("a switch of the simulator"), "finishing the queued work");
  return lock_simulator();
}

Counters set_counting(bool counting) {
  const Lock lock = lock_when_idle();
  switches.counting = counting;
  return take_counters();
}

}  // namespace

void enable_checks(bool enabled) {
  const Lock lock = lock_when_idle();
  if (enabled != switches.checking) the<GlobalMemory>().forget_marks();
  switches.checking = enabled;
}

void reverse_order(bool reversed) {
  const Lock lock = lock_when_idle();
  switches.reversed = reversed;
}

void set_compute_capability(int capability) {
  const Lock lock = lock_when_idle();
  switches.capability = capability;
}

void set_multiprocessors(int count) {
  const Lock lock = lock_when_idle();
  switches.multiprocessors = count;
}

Counters count(const std::function<void()>& work) {
  set_counting(true);
  try {
    work();
    check(cudaDeviceSynchronize(), "running the kernels to be counted");
  } catch (...) {
    set_counting(false);
    throw;
  }
  return set_counting(false);
}

}  // namespace ringlet::sim
