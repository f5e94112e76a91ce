#include <ringlet/data/prefetcher.hpp>

#include <algorithm>
#include <utility>

namespace ringlet {

Prefetcher::Prefetcher(int threads, int64_t image_bytes, Render render)
    : image_bytes_(image_bytes), render_(std::move(render)) {
  for (int thread = 0; thread < threads; ++thread) threads_.emplace_back([this] { work(); });
}

Prefetcher::~Prefetcher() {
  const std::lock_guard lock(mutex_);
  stopping_ = true;
  work_arrived_.notify_all();
}

void Prefetcher::push(HostBatch batch) {
  batch.pixels.resize(batch.picks.size() * image_bytes_);
  const std::lock_guard lock(mutex_);
  jobs_.push_back({std::move(batch)});
  work_arrived_.notify_all();
}

HostBatch Prefetcher::pop() {
  std::unique_lock lock(mutex_);
  Job& oldest = jobs_.front();
  while (oldest.has_rows_left()) render_row(oldest, lock);
  job_idle_.wait(lock, [&] { return oldest.finished == oldest.started; });
  Job done = std::move(oldest);
  jobs_.pop_front();
  if (done.error) std::rethrow_exception(done.error);
  return std::move(done.batch);
}

void Prefetcher::clear() {
  std::unique_lock lock(mutex_);
  // No more rows may start, and those under way still write into their jobs.
  for (Job& job : jobs_) job.batch.picks.resize(job.started);
  for (const Job& job : jobs_) job_idle_.wait(lock, [&] { return job.finished == job.started; });
  jobs_.clear();
}

void Prefetcher::work() {
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    const auto job = std::ranges::find_if(jobs_, &Job::has_rows_left);
    if (job == jobs_.end()) {
      work_arrived_.wait(lock);
    } else {
      render_row(*job, lock);
    }
  }
}

void Prefetcher::render_row(Job& job, std::unique_lock<std::mutex>& lock) {
  const size_t row = job.started++;
  const Pick pick = job.batch.picks[row];
  std::exception_ptr error;
  lock.unlock();
  try {
    render_(pick, &job.batch.pixels[row * image_bytes_]);
  } catch (...) {
    error = std::current_exception();
  }
  lock.lock();
  if (!job.error) job.error = error;
  if (++job.finished == job.started) job_idle_.notify_all();
}

}  // namespace ringlet
