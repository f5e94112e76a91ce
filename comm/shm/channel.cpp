#include <ringlet/comm/shm/channel.hpp>

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <ringlet/core/waiting.hpp>

namespace ringlet::comm {
namespace {

// Longer than a sleeper takes to wake, or at every step each rank would fall asleep while the other wakes.
constexpr std::chrono::microseconds kSpin{150};

// std::atomic's own wait and notify work only within one process.
void futex(std::atomic<uint32_t>& word, int operation, uint32_t value) {
  syscall(SYS_futex, &word, operation, value, nullptr, nullptr, 0);
}

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace

// `raise` writes the count and then reads `sleeper_`; `wait_past` does the reverse. Both are sequentially
// consistent, so at least one sees the other's write, and no wake-up is lost.
void Counter::raise() {
  raised_on_.store(sched_getcpu() + 1, std::memory_order_relaxed);
  ++value_;
  if (sleeper_) futex(value_, FUTEX_WAKE, 1);
}

void Counter::wait_past(uint32_t stale, bool may_spin) {
  if (value() != stale || (may_spin && spin_past(stale))) return;
  const Waiting waiting;
  sleeper_ = true;
  while (value_ == stale) futex(value_, FUTEX_WAIT, stale);
  sleeper_ = false;
}

bool Counter::spin_past(uint32_t stale) const {
  // Spinning on the core that the other process needs would only delay it.
  if (raised_on_.load(std::memory_order_relaxed) == sched_getcpu() + 1) return false;
  for (const auto end = Waiting::Clock::now() + kSpin; Waiting::Clock::now() < end; relax()) {
    if (value() != stale) return true;
  }
  return false;
}

}  // namespace ringlet::comm
