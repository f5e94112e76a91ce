// What all parts of the simulator share: one lock, the switches, and the errors.
#pragma once

#include <mutex>
#include <string>

#include <ringlet/cuda/sim/control.hpp>
#include <ringlet/cuda/sim/runtime_api.hpp>

namespace ringlet::sim {

// One object for the life of the process. It is never destroyed, since other destructors may still call CUDA.
template <class T>
T& the() {
  static T* const object = new T;
  return *object;
}

// Queued work runs on whichever host thread waits for it, under this lock.
using Lock = std::unique_lock<std::recursive_mutex>;
Lock lock_simulator();

struct Switches {
  bool checking = false;
  bool counting = false;
  bool reversed = false;
  int capability = 90;
  int multiprocessors = kFewMultiprocessors;
};
inline constinit Switches switches;

// Turns a call down: returns `status`, and keeps `account` for cudaGetErrorString.
cudaError_t refuse(cudaError_t status, std::string account);

// A fault comes from queued work, so a later call reports it. Only the first one is kept.
void record_fault(std::string account);
bool has_fault();
cudaError_t report_fault();

// The current GPU's place in the machine, whatever CUDA_VISIBLE_DEVICES has made of its number.
int physical_gpu();
int most_shared_bytes();
// Empty if a block may have this much shared memory. `opted_in`: its kernel has asked for more than 48 KiB.
std::string shared_excess(size_t static_bytes, size_t dynamic_bytes, bool opted_in);
inline constexpr int kDefaultSharedBytes = 48 << 10;
inline constexpr int kLargestSharedBytes = 227 << 10;
inline constexpr int kMostThreads = 1024;
inline constexpr size_t kDeviceBytes = size_t{8} << 30;

}  // namespace ringlet::sim
