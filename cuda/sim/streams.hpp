// Streams, and how the rest of the simulator puts work on them.
#pragma once

#include <concepts>
#include <memory>
#include <utility>
#include <vector>

#include <ringlet/cuda/sim/queue.hpp>
#include <ringlet/cuda/sim/state.hpp>

namespace ringlet::sim {

// A graph that is being recorded. Each stream that has joined it writes to a queue of its own.
struct Capture {
  cudaStream_t origin = nullptr;
  cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal;
  bool invalidated = false;
};

struct StreamState {
  bool waits_for_default = false;
  std::shared_ptr<Queue> queue = std::make_shared<Queue>();
  std::shared_ptr<Capture> capture;
  std::shared_ptr<Queue> captured;

  void join(std::shared_ptr<Capture> joined) {
    capture = std::move(joined);
    captured = std::make_shared<Queue>();
  }
};

// ---- With the lock

// The default stream for null. Null for a handle that is not a stream.
StreamState* find_stream(cudaStream_t stream);
std::vector<StreamState*> capturing_streams();
cudaError_t refuse_stream();
// Spoils the capture, as CUDA does after any call that cannot be recorded.
cudaError_t invalidate(Capture& capture, cudaError_t status, std::string account);
cudaError_t refuse_in_strict_capture(const char* call);

// ---- Without it, since they may wait

bool is_capturing(cudaStream_t stream);
cudaError_t submit(cudaStream_t stream, Work work);

// An exception from `run` becomes a fault.
template <std::invocable Run>
cudaError_t submit(cudaStream_t stream, Run run) {
  return submit(stream, Work{[run = std::move(run)] {
                  run();
                  return true;
                }});
}

cudaError_t wait_for(const Mark& mark);
// Like `wait_for`, but returns cudaErrorNotReady where that would wait for another process.
cudaError_t poll(const Mark& mark);
// Runs all the work there is, on behalf of `call`. A fault is left for a later call to report.
cudaError_t finish_all(const char* call);
// Runs what it can up to the first work of each stream that involves another process.
void attend_to_peers();

}  // namespace ringlet::sim
