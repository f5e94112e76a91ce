// Queues of device work. On the CPU, work runs as it is queued and every wait returns at once.
#pragma once

namespace ringlet {

class Stream {
 public:
  virtual ~Stream() = default;

  // Work queued here from now on starts after all that `other` holds now. The host does not wait.
  virtual void wait_for(Stream& other) = 0;
  // Blocks the host until the queue is empty.
  virtual void synchronize() = 0;
  // The cudaStream_t, or null on the CPU.
  virtual void* handle() = 0;
};

// A mark in a stream.
class Event {
 public:
  virtual ~Event() = default;

  virtual void record(Stream& stream) = 0;
  // Blocks the host until the stream has passed the mark.
  virtual void synchronize() = 0;
  // Both events must have been passed.
  virtual double seconds_since(const Event& earlier) const = 0;
};

// Recorded work, with the addresses and arguments that it had then. It owns the memory that it allocated.
class Graph {
 public:
  virtual ~Graph() = default;

  // Queues the work on the compute stream.
  virtual void replay() = 0;
};

}  // namespace ringlet
