#include <ringlet/train/launch/signals.hpp>

#include <fmt/core.h>
#include <unistd.h>

#include <atomic>
#include <ctime>
#include <map>

namespace ringlet {
namespace {

std::atomic<bool> deferred = false;
std::atomic<int> first_signal = 0;
StopRequests requests;

void on_signal(int signal, siginfo_t* info, void* /*context*/) {
  if (!deferred || (info->si_code != SI_QUEUE && requests.is_repeat())) _exit(kSignalStatus + signal);
  int none = 0;
  first_signal.compare_exchange_strong(none, signal);
}

}  // namespace

bool StopRequests::is_repeat() {
  constexpr int64_t kEchoNanoseconds = 50'000'000;
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  const int64_t now = time.tv_sec * 1'000'000'000 + time.tv_nsec;
  int64_t first = 0;
  return !std::atomic_ref(first_).compare_exchange_strong(first, now) && now - first > kEchoNanoseconds;
}

SignalHandlers::SignalHandlers() {
  deferred = false;
  first_signal = 0;
  requests = {};
  struct sigaction action{};
  action.sa_sigaction = on_signal;
  action.sa_flags = SA_SIGINFO | SA_RESTART;
  action.sa_mask = stop_signals();
  sigaction(SIGINT, &action, &interrupt_);
  sigaction(SIGTERM, &action, &terminate_);
  pthread_sigmask(SIG_UNBLOCK, &action.sa_mask, nullptr);  // the supervisor starts ranks with them blocked
}

SignalHandlers::~SignalHandlers() {
  sigaction(SIGINT, &interrupt_, nullptr);
  sigaction(SIGTERM, &terminate_, nullptr);
}

void SignalHandlers::defer() { deferred = true; }

int SignalHandlers::received() { return first_signal; }

sigset_t stop_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  return signals;
}

void forward_signal(pid_t rank, int signal) { sigqueue(rank, signal, {}); }

std::string signal_name(int signal) {
  static const std::map<int, std::string> names = {
      {SIGHUP, "SIGHUP"},   {SIGINT, "SIGINT"},   {SIGQUIT, "SIGQUIT"}, {SIGILL, "SIGILL"},
      {SIGABRT, "SIGABRT"}, {SIGBUS, "SIGBUS"},   {SIGFPE, "SIGFPE"},   {SIGKILL, "SIGKILL"},
      {SIGSEGV, "SIGSEGV"}, {SIGPIPE, "SIGPIPE"}, {SIGTERM, "SIGTERM"}, {SIGXCPU, "SIGXCPU"},
      {SIGXFSZ, "SIGXFSZ"}};
  const auto name = names.find(signal);
  return name != names.end() ? name->second : fmt::format("signal {}", signal);
}

}  // namespace ringlet
