// The threads of the CPU kernels. The caller offers each worker one part, runs the first itself, and then
// takes back every offer that is still open. So a worker that has lost its core to a loader thread or to
// another program holds nothing up. At a barrier, as in OpenMP, each kernel would wait a time slice for it.
#include <ringlet/cpu/context.hpp>

#include <atomic>
#include <bit>
#include <chrono>
#include <memory>
#include <thread>
#include <vector>

#ifdef __SSE2__
#include <xmmintrin.h>
#endif

#include <ringlet/core/read_ahead.hpp>
#include <ringlet/cpu/backend.hpp>

namespace ringlet::cpu {
namespace {

// A single thread pays for every cut too, so fixed parts are few and large.
constexpr int64_t kMostFixedParts = 8, kWorkPerFixedPart = 8 * kWorkPerThread;
int threads_of_fixed_parts = 0;

// One thread's run of a kernel's parts.
struct Part {
  void (*call)(const void* body, int index);
  const void* body;
  Range indices;

  // Flushes denormals on this thread for the length of the call. Arm computes with them at full speed.
  void run() const {
#ifdef __SSE2__
    constexpr unsigned kFlushResultsAndOperands = 0x8040;
    const unsigned before = _mm_getcsr();
    _mm_setcsr(before | kFlushResultsAndOperands);
#endif
    for (int64_t index = indices.begin; index < indices.end; ++index) call(body, static_cast<int>(index));
#ifdef __SSE2__
    _mm_setcsr(before);
#endif
  }
};

// What a worker and its caller share, on a cache line of its own.
class alignas(64) Desk {
 public:
  void offer(const Part& part) {
    part_ = part;
    set(kOffered);
  }

  // Runs the part on offer, unless the other side has taken it.
  void take_offer() {
    int expected = kOffered;
    if (state_ != kOffered || !state_.compare_exchange_strong(expected, kRunning)) return;
    part_.run();
    set(kIdle);
  }

  void wait_until_done() const { wait_while(kRunning); }
  void close() { set(kClosed); }

  void serve() {
    for (int state = state_; state != kClosed; state = state_) {
      if (state == kOffered) {
        take_offer();
      } else {
        wait_while(state);
      }
    }
  }

 private:
  static constexpr int kIdle = 0, kOffered = 1, kRunning = 2, kClosed = 3;

  void set(int state) {
    state_ = state;
    state_.notify_all();
  }

  // Within a step most waits are shorter than falling asleep and waking would take.
  void wait_while(int state) const {
    using namespace std::chrono_literals;
    const auto start = std::chrono::steady_clock::now();
    while (state_ == state) {
      const auto waited = std::chrono::steady_clock::now() - start;
      if (waited > 1ms) {
        state_.wait(state);
      } else if (waited > 100us) {
        std::this_thread::yield();
      }
#ifdef __SSE2__
      _mm_pause();
#endif
    }
  }

  std::atomic<int> state_ = kIdle;
  Part part_{};
};

// The thread shares in its desk, so nobody has to wait for it to end.
struct Worker {
  Worker() {
    std::thread([own = desk] { own->serve(); }).detach();
  }
  Worker(Worker&&) = default;
  ~Worker() {
    if (desk != nullptr) desk->close();
  }

  std::shared_ptr<Desk> desk = std::make_shared<Desk>();
};

}  // namespace

void fix_parts(int threads) { threads_of_fixed_parts = threads; }

int threads_for(const Context& context, int64_t count, int64_t work_per_item) {
  const auto deserved = [&](int64_t work_per_part, int64_t most) {
    return static_cast<unsigned>(
        std::clamp<int64_t>(std::min(count, count * work_per_item / work_per_part), 1, most));
  };
  // A power of two divides evenly among the usual numbers of threads.
  return static_cast<int>(threads_of_fixed_parts > 0
                              ? std::bit_floor(deserved(kWorkPerFixedPart, kMostFixedParts))
                              : deserved(kWorkPerThread, context.threads));
}

void run_parts(int parts, void (*call)(const void* body, int part), const void* body) {
  ReadAhead::of_this_thread().fetch_some();
  const int threads = threads_of_fixed_parts > 0 ? std::min(parts, threads_of_fixed_parts) : parts;
  if (threads <= 1) return Part{call, body, {0, parts}}.run();
  thread_local std::vector<Worker> workers;
  while (std::ssize(workers) < threads - 1) workers.emplace_back();

  const auto part_of = [&](int thread) { return Part{call, body, share(parts, thread, threads)}; };
  for (int thread = 1; thread < threads; ++thread) workers[thread - 1].desk->offer(part_of(thread));
  part_of(0).run();
  for (int thread = 1; thread < threads; ++thread) workers[thread - 1].desk->take_offer();
  for (int thread = 1; thread < threads; ++thread) workers[thread - 1].desk->wait_until_done();
}

}  // namespace ringlet::cpu
