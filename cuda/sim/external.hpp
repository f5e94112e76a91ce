// What the simulator offers to a library that is opened at run time: the doubles of NCCL, cuBLAS and cuDNN.
#pragma once

#include <cstddef>
#include <functional>

namespace ringlet::sim {

// Streams are cudaStream_t handles. The calls throw a std::exception that says what is wrong.
class External {
 public:
  // `work` may touch device memory. It runs once for each replay of a graph that captured it. An exception
  // from it is a fault, which the next wait reports.
  virtual void queue(void* stream, std::function<void()> work) = 0;
  // `attempt` must not block. It returns false while it waits for other processes, and is then tried again.
  virtual void queue_collective(void* stream, std::function<bool()> attempt) = 0;
  // Lets each stream get on with its next collective, which would otherwise wait until the host does.
  virtual void attend_to_peers() = 0;
  virtual void synchronize() = 0;
  virtual bool is_capturing(void* stream) = 0;

  virtual int physical_gpu() = 0;
  virtual bool is_device_memory(const void* start, size_t bytes) = 0;
  // For queued work to say what it reads and writes. While checks are on, these check it as a kernel's.
  virtual void reads(const char* who, const void* start, size_t bytes) = 0;
  virtual void writes(const char* who, void* start, size_t bytes) = 0;

 protected:
  ~External() = default;
};

}  // namespace ringlet::sim

// Programs with the simulator export it, for dlsym.
extern "C" ringlet::sim::External* ringlet_sim_external();
