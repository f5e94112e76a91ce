// The threads of the CPU kernels. The caller offers each worker one part, runs the first itself, and then
// takes back every offer that is still open. So a worker that has lost its core to a loader thread or to
// another program holds nothing up. At a barrier, as in OpenMP, each kernel would wait a time slice for it.
#include <ringlet/cpu/context.hpp>

#include <atomic>
#include <chrono>
#include <memory>
#include <thread>
#include <vector>

#ifdef __SSE2__
#include <xmmintrin.h>
#endif

namespace ringlet::cpu {
namespace {

struct Part {
  void (*call)(const void* body, int index);
  const void* body;
  int index;

  // Flushes denormals on this thread for the length of the call. Arm computes with them at full speed.
  void run() const {
#ifdef __SSE2__
    constexpr unsigned kFlushResultsAndOperands = 0x8040;
    const unsigned before = _mm_getcsr();
    _mm_setcsr(before | kFlushResultsAndOperands);
    call(body, index);
    _mm_setcsr(before);
#else
    call(body, index);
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

void run_parts(int parts, void (*call)(const void* body, int part), const void* body) {
  if (parts == 1) return Part{call, body, 0}.run();
  thread_local std::vector<Worker> workers;
  while (std::ssize(workers) < parts - 1) workers.emplace_back();

  for (int part = 1; part < parts; ++part) workers[part - 1].desk->offer({call, body, part});
  if (parts > 0) Part{call, body, 0}.run();
  for (int part = 1; part < parts; ++part) workers[part - 1].desk->take_offer();
  for (int part = 1; part < parts; ++part) workers[part - 1].desk->wait_until_done();
}

}  // namespace ringlet::cpu
