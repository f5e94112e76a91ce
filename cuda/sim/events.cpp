// Events: marks in a stream's queue, or in a graph that is being captured.
#include <chrono>
#include <memory>

#include <ringlet/cuda/sim/streams.hpp>

namespace ringlet::sim {

struct EventState {
  using Clock = std::chrono::steady_clock;

  bool timed = true;
  Mark mark;
  std::shared_ptr<Capture> capture;  // of its latest record
  std::shared_ptr<Clock::time_point> time;
};

namespace {

cudaError_t refuse_captured(EventState& event) {
  return invalidate(*event.capture, cudaErrorCapturedEvent,
                    "the event was last recorded in a capture, and means nothing outside it");
}

cudaError_t ask_after(cudaEvent_t event, cudaError_t (*wait)(const Mark&)) {
  Lock lock = lock_simulator();
  if (event->capture) return refuse_captured(*event);
  const Mark mark = event->mark;
  lock.unlock();
  return wait(mark);
}

}  // namespace

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  *event = new EventState{.timed = (flags & cudaEventDisableTiming) == 0};
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  const Lock lock = lock_simulator();
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t handle) {
  const auto time = std::make_shared<EventState::Clock::time_point>();
  Work stamp;
  if (event->timed && !is_capturing(handle)) {
    stamp.attempt = [time] {
      *time = EventState::Clock::now();
      return true;
    };
  }
  if (const cudaError_t status = submit(handle, std::move(stamp))) return status;

  const Lock lock = lock_simulator();
  const StreamState& stream = *find_stream(handle);
  event->mark = (stream.capture ? stream.captured : stream.queue)->end();
  event->capture = stream.capture;
  event->time = time;
  return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t handle, cudaEvent_t event, unsigned /*flags*/) {
  Lock lock = lock_simulator();
  StreamState* stream = find_stream(handle);
  if (stream == nullptr) return refuse_stream();
  if (event->mark.queue == nullptr) return cudaSuccess;  // it was never recorded

  if (event->capture && !stream->capture) {
    if (event->capture->origin == nullptr || handle == nullptr) return refuse_captured(*event);
    stream->join(event->capture);
  } else if (event->capture != stream->capture) {
    return invalidate(*stream->capture, cudaErrorStreamCaptureIsolation,
                      "a stream that is being captured waited for an event from outside its capture");
  }
  Work wait{.after = event->mark};
  lock.unlock();
  return submit(handle, std::move(wait));
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) { return ask_after(event, wait_for); }
cudaError_t cudaEventQuery(cudaEvent_t event) { return ask_after(event, poll); }

// The time is the simulator's own, and says nothing about a GPU.
cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  const Lock lock = lock_simulator();
  for (EventState* event : {start, end}) {
    if (event->capture) return refuse_captured(*event);
    if (!event->timed || !event->time) {
      return refuse(cudaErrorInvalidResourceHandle, "the event was never recorded, or keeps no time");
    }
    if (!event->mark.passed()) return cudaErrorNotReady;
  }
  *milliseconds = std::chrono::duration<float, std::milli>(*end->time - *start->time).count();
  return cudaSuccess;
}

}  // namespace ringlet::sim
