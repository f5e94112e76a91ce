#include <ringlet/launch/signals.hpp>

#include <fmt/core.h>
#include <unistd.h>

#include <atomic>
#include <ctime>
#include <set>

namespace ringlet {
namespace {

std::atomic<bool> deferred = false;
std::atomic<int> first_signal = 0;
StopRequests requests;

// Settled at the first call, before Ringlet has set a handler.
const std::set<int>& stop_signals() {
  static const std::set<int> signals = [] {
    std::set<int> found = {SIGINT, SIGTERM};
    for (const int signal : {SIGHUP, SIGUSR1, SIGUSR2}) {
      struct sigaction action{};
      if (sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_DFL) found.insert(signal);
    }
    return found;
  }();
  return signals;
}

sigset_t job_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGCHLD);
  for (const int signal : stop_signals()) sigaddset(&signals, signal);
  return signals;
}

void on_signal(int signal, siginfo_t* info, void* /*context*/) {
  if (!deferred || (info->si_code != SI_QUEUE && requests.is_repeat())) _exit(kSignalStatus + signal);
  int none = 0;
  first_signal.compare_exchange_strong(none, signal);
}

}  // namespace

bool is_stop_signal(int signal) { return stop_signals().contains(signal); }

bool StopRequests::is_repeat() {
  constexpr int64_t kEchoNanoseconds = 50'000'000;
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  const int64_t now = time.tv_sec * 1'000'000'000 + time.tv_nsec;
  int64_t first = 0;
  return !std::atomic_ref(first_).compare_exchange_strong(first, now) && now - first > kEchoNanoseconds;
}

SignalHandlers::SignalHandlers() {
  struct sigaction action{};
  action.sa_sigaction = on_signal;
  action.sa_flags = SA_SIGINFO | SA_RESTART;
  action.sa_mask = job_signals();
  for (const int signal : stop_signals()) sigaction(signal, &action, &previous_[signal]);
  pthread_sigmask(SIG_UNBLOCK, &action.sa_mask, nullptr);  // the supervisor starts ranks with them held
}

SignalHandlers::~SignalHandlers() {
  for (const auto& [signal, action] : previous_) sigaction(signal, &action, nullptr);
}

void SignalHandlers::defer() { deferred = true; }

int SignalHandlers::received() { return first_signal; }

HeldSignals::HeldSignals() : held_(job_signals()) { pthread_sigmask(SIG_BLOCK, &held_, &previous_); }

HeldSignals::~HeldSignals() { pthread_sigmask(SIG_SETMASK, &previous_, nullptr); }

int HeldSignals::take() const {
  const timespec patience{.tv_nsec = 100'000'000};
  return sigtimedwait(&held_, nullptr, &patience);
}

void forward_signal(pid_t rank, int signal) { sigqueue(rank, signal, {}); }

std::string signal_name(int signal) {
  static const std::map<int, std::string> names = {
      {SIGHUP, "SIGHUP"},   {SIGINT, "SIGINT"},   {SIGQUIT, "SIGQUIT"}, {SIGILL, "SIGILL"},
      {SIGABRT, "SIGABRT"}, {SIGBUS, "SIGBUS"},   {SIGFPE, "SIGFPE"},   {SIGKILL, "SIGKILL"},
      {SIGSEGV, "SIGSEGV"}, {SIGPIPE, "SIGPIPE"}, {SIGTERM, "SIGTERM"}, {SIGXCPU, "SIGXCPU"},
      {SIGXFSZ, "SIGXFSZ"}, {SIGUSR1, "SIGUSR1"}, {SIGUSR2, "SIGUSR2"}};
  const auto name = names.find(signal);
  return name != names.end() ? name->second : fmt::format("signal {}", signal);
}

}  // namespace ringlet
