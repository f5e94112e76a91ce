// The work of a stream, which runs as late as CUDA's rules allow: only when something waits for it.
//
// A GPU usually runs work early, and so hides a missing wait. Here the consumer runs before its producer.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>

namespace ringlet::sim {

struct Queue;

// The point in a queue that has `position` items before it.
struct Mark {
  std::shared_ptr<Queue> queue;
  uint64_t position = 0;

  bool passed() const;
};

struct Work {
  // Returns false while it has to wait for another process, and is then tried again. A mere wait has none.
  std::function<bool()> attempt;
  Mark after;
  bool involves_peers = false;
};

struct Queue : std::enable_shared_from_this<Queue> {
  std::deque<Work> pending;
  uint64_t done = 0;

  Mark end() { return {shared_from_this(), done + pending.size()}; }
};

inline bool Mark::passed() const { return queue == nullptr || queue->done >= position; }

// Hands `run` the work that `mark` depends on, and no other, in an order that obeys every wait.
// Returns false as soon as `run` does.
template <class Run>
bool advance_to(const Mark& mark, const Run& run) {
  while (!mark.passed()) {
    const Work& work = mark.queue->pending.front();
    if (!advance_to(work.after, run) || (work.attempt && !run(work))) return false;
    mark.queue->pending.pop_front();
    ++mark.queue->done;
  }
  return true;
}

}  // namespace ringlet::sim
