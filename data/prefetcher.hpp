// Threads that decode and transform the images of the coming batches while the model works on this one.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include <ringlet/core/kernel_args.hpp>
#include <ringlet/data/mixing.hpp>
#include <ringlet/data/sampler.hpp>

namespace ringlet {

struct HostBatch {
  BatchPlace place;
  Mix mix;
  std::vector<Pick> picks;      // with mixing, the samples' partners follow them
  std::vector<uint8_t> pixels;  // one transformed image for each pick
};

// Batches come out in the order in which they went in. The threads share each batch row by row, so memory
// does not grow with their number.
class Prefetcher {
 public:
  using Render = std::function<void(const Pick& pick, uint8_t* out)>;

  Prefetcher(int threads, int64_t image_bytes, Render render);
  ~Prefetcher();

  size_t size() const { return jobs_.size(); }
  void push(HostBatch batch);
  // Helps with the oldest batch until it is whole. Throws what rendering it threw.
  HostBatch pop();
  void clear();

 private:
  struct Job {
    HostBatch batch;
    size_t started = 0, finished = 0;  // rows
    std::exception_ptr error;

    bool has_rows_left() const { return started < batch.picks.size(); }
  };

  void work();
  void render_row(Job& job, std::unique_lock<std::mutex>& lock);

  int64_t image_bytes_;
  Render render_;
  std::mutex mutex_;
  std::condition_variable work_arrived_, job_idle_;
  std::deque<Job> jobs_;
  bool stopping_ = false;
  std::vector<std::jthread> threads_;  // last, so that they end first
};

}  // namespace ringlet
