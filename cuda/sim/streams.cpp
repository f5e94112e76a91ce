#include <ringlet/cuda/sim/streams.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <exception>
#include <list>
#include <optional>
#include <thread>

#include <ringlet/cuda/sim/global_memory.hpp>

namespace ringlet::sim {
namespace {

// As with a driver's queue, a host that is this far ahead has to wait.
constexpr size_t kMostPending = 4096;

struct Streams {
  StreamState default_stream;
  std::list<StreamState> created;
  // The queues that may hold work, destroyed streams' too. The one that was fed last comes first.
  std::vector<std::shared_ptr<Queue>> busy;
};

Streams& streams() { return the<Streams>(); }

void append(const std::shared_ptr<Queue>& queue, Work work) {
  queue->pending.push_back(std::move(work));
  std::vector<std::shared_ptr<Queue>>& busy = streams().busy;
  if (!busy.empty() && busy.front() == queue) return;
  std::erase_if(busy, [&](const auto& other) { return other == queue || other->pending.empty(); });
  busy.insert(busy.begin(), queue);
}

// The default stream and the streams without cudaStreamNonBlocking take turns.
void take_turn(StreamState& stream) {
  StreamState& default_stream = streams().default_stream;
  if (stream.waits_for_default) append(stream.queue, {.after = default_stream.queue->end()});
  if (&stream != &default_stream) return;
  for (const StreamState& other : streams().created) {
    if (other.waits_for_default) append(stream.queue, {.after = other.queue->end()});
  }
}

bool try_to_reach(const Mark& mark) {
  std::optional<GlobalMemory::Opened> opened;
  return advance_to(mark, [&](const Work& work) {
    if (!opened) opened.emplace();
    try {
      return work.attempt();
    } catch (const std::exception& error) {
      record_fault(error.what());
      return true;
    }
  });
}

// Other threads get the lock while this one waits for another process.
void reach(const std::vector<Mark>& marks, Lock& lock) {
  using namespace std::chrono_literals;
  for (auto pause = 20us;; pause = std::min(2 * pause, 2000us)) {
    if (std::ranges::count_if(marks, try_to_reach) == std::ssize(marks)) return;
    lock.unlock();
    std::this_thread::sleep_for(pause);
    lock.lock();
  }
}

// Calls `wait` with the end of the stream, unless that is being captured.
cudaError_t ask_after(cudaStream_t handle, cudaError_t (*wait)(const Mark&)) {
  Lock lock = lock_simulator();
  StreamState* stream = find_stream(handle);
  if (stream == nullptr) return refuse_stream();
  if (stream->capture) {
    return invalidate(*stream->capture, cudaErrorStreamCaptureUnsupported,
                      "the host waited for a stream that is being captured");
  }
  take_turn(*stream);
  const Mark end = stream->queue->end();
  lock.unlock();
  return wait(end);
}

}  // namespace

StreamState* find_stream(cudaStream_t stream) {
  if (stream == nullptr) return &streams().default_stream;
  const bool exists = std::ranges::any_of(streams().created, [&](auto& known) { return &known == stream; });
  return exists ? stream : nullptr;
}

std::vector<StreamState*> capturing_streams() {
  std::vector<StreamState*> capturing;
  for (StreamState& stream : streams().created) {
    if (stream.capture) capturing.push_back(&stream);
  }
  return capturing;
}

cudaError_t refuse_stream() {
  return refuse(cudaErrorInvalidResourceHandle, "the stream was destroyed, or never made");
}

cudaError_t invalidate(Capture& capture, cudaError_t status, std::string account) {
  capture.invalidated = true;
  return refuse(status, std::move(account));
}

cudaError_t refuse_in_strict_capture(const char* call) {
  for (const StreamState* stream : capturing_streams()) {
    if (stream->capture->mode == cudaStreamCaptureModeRelaxed) continue;
    return invalidate(*stream->capture, cudaErrorStreamCaptureUnsupported,
                      fmt::format("{} during a capture needs cudaStreamCaptureModeRelaxed", call));
  }
  return cudaSuccess;
}

bool is_capturing(cudaStream_t stream) {
  const Lock lock = lock_simulator();
  const StreamState* found = find_stream(stream);
  return found != nullptr && found->capture != nullptr;
}

cudaError_t submit(cudaStream_t handle, Work work) {
  Lock lock = lock_simulator();
  StreamState* stream = find_stream(handle);
  if (stream == nullptr) return refuse_stream();
  if (stream->capture) {
    if (stream->capture->invalidated) {
      return refuse(cudaErrorStreamCaptureInvalidated, "an earlier error has spoiled the capture");
    }
    stream->captured->pending.push_back(std::move(work));
    return cudaSuccess;
  }
  take_turn(*stream);
  append(stream->queue, std::move(work));
  if (stream->queue->pending.size() > kMostPending) {
    reach({{stream->queue, stream->queue->done + kMostPending / 2}}, lock);
  }
  return cudaSuccess;
}

cudaError_t wait_for(const Mark& mark) {
  Lock lock = lock_simulator();
  reach({mark}, lock);
  return report_fault();
}

cudaError_t poll(const Mark& mark) {
  const Lock lock = lock_simulator();
  return try_to_reach(mark) || has_fault() ? report_fault() : cudaErrorNotReady;
}

cudaError_t finish_all(const char* call) {
  Lock lock = lock_simulator();
  if (const std::vector<StreamState*> capturing = capturing_streams(); !capturing.empty()) {
    return invalidate(*capturing.front()->capture, cudaErrorStreamCaptureUnsupported,
                      fmt::format("{} waits for the device, which a capture forbids", call));
  }
  std::vector<Mark> ends;
  ends.reserve(streams().busy.size());
  for (const std::shared_ptr<Queue>& queue : streams().busy) ends.push_back(queue->end());
  reach(ends, lock);
  return cudaSuccess;
}

void attend_to_peers() {
  const Lock lock = lock_simulator();
  for (const std::shared_ptr<Queue>& queue : streams().busy) {
    const auto first = std::ranges::find_if(queue->pending, &Work::involves_peers);
    if (first != queue->pending.end()) {
      try_to_reach({queue, queue->done + (first - queue->pending.begin()) + 1});
    }
  }
}

cudaError_t cudaDeviceSynchronize() {
  if (const cudaError_t status = finish_all("cudaDeviceSynchronize")) return status;
  const Lock lock = lock_simulator();
  return report_fault();
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  const Lock lock = lock_simulator();
  *stream = &streams().created.emplace_back();
  (*stream)->waits_for_default = (flags & cudaStreamNonBlocking) == 0;
  return cudaSuccess;
}

// A priority promises nothing about order, so it changes nothing here.
cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int /*priority*/) {
  return cudaStreamCreateWithFlags(stream, flags);
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  *least = 0;
  *greatest = -1;
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  const Lock lock = lock_simulator();
  const size_t removed =
      streams().created.remove_if([&](const StreamState& known) { return &known == stream; });
  return removed > 0 ? cudaSuccess : refuse_stream();
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) { return ask_after(stream, wait_for); }
cudaError_t cudaStreamQuery(cudaStream_t stream) { return ask_after(stream, poll); }

}  // namespace ringlet::sim
