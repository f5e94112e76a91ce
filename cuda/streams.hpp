// Streams and events over CUDA's own.
#pragma once

#include <ringlet/core/stream.hpp>
#include <ringlet/core/waiting.hpp>
#include <ringlet/cuda/runtime.hpp>

namespace ringlet::RINGLET_GPU {

inline cudaStream_t native(Stream& stream) { return static_cast<cudaStream_t>(stream.handle()); }

class GpuEvent final : public Event {
 public:
  // An event that only orders work is cheaper with cudaEventDisableTiming.
  explicit GpuEvent(unsigned flags) { check(cudaEventCreateWithFlags(&event_, flags), "making an event"); }
  ~GpuEvent() override { cudaEventDestroy(event_); }
  GpuEvent(const GpuEvent&) = delete;
  GpuEvent& operator=(const GpuEvent&) = delete;

  void record(Stream& stream) override {
    check(cudaEventRecord(event_, native(stream)), "recording an event");
  }

  void synchronize() override {
    const Waiting waiting;
    check(cudaEventSynchronize(event_), "waiting for the GPU");
  }

  double seconds_since(const Event& earlier) const override {
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, static_cast<const GpuEvent&>(earlier).event_, event_),
          "reading the time between two events");
    return milliseconds / 1000.0;
  }

  bool passed() const {
    const cudaError_t status = cudaEventQuery(event_);
    if (status != cudaErrorNotReady) check(status, "asking after an event");
    return status == cudaSuccess;
  }

  void hold_back(Stream& stream) const {
    check(cudaStreamWaitEvent(native(stream), event_, 0), "making one stream wait for another");
  }

 private:
  cudaEvent_t event_ = nullptr;
};

// It is non-blocking: nothing that a library puts on the default stream can stall it.
class GpuStream final : public Stream {
 public:
  // When a multiprocessor comes free, the blocks of an urgent stream go first.
  enum class Priority { normal, urgent };

  explicit GpuStream(Priority priority) {
    int normal = 0, urgent = 0;
    check(cudaDeviceGetStreamPriorityRange(&normal, &urgent), "reading the GPU's stream priorities");
    check(cudaStreamCreateWithPriority(&stream_, cudaStreamNonBlocking,
                                       priority == Priority::urgent ? urgent : normal),
          "making a stream");
  }
  ~GpuStream() override { cudaStreamDestroy(stream_); }
  GpuStream(const GpuStream&) = delete;
  GpuStream& operator=(const GpuStream&) = delete;

  // A wait keeps the mark that the event had then, so one event serves every call.
  void wait_for(Stream& other) override {
    const Waiting waiting;
    mark_.record(other);
    mark_.hold_back(*this);
  }

  void synchronize() override {
    const Waiting waiting;
    check(cudaStreamSynchronize(stream_), "waiting for the GPU");
  }

  void* handle() override { return stream_; }

 private:
  GpuEvent mark_{cudaEventDisableTiming};
  cudaStream_t stream_ = nullptr;
};

}  // namespace ringlet::RINGLET_GPU
