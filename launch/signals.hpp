// The signals that stop a job, and SIGCHLD, which tells the supervisor that a rank has ended.
#pragma once

#include <csignal>
#include <cstdint>
#include <map>
#include <string>

namespace ringlet {

inline constexpr int kSignalStatus = 128;

// SIGINT and SIGTERM; and SIGHUP, SIGUSR1 and SIGUSR2, unless the program ignores or handles them itself, as
// under nohup.
bool is_stop_signal(int signal);

// Tells a second request to stop from an echo of the first: `timeout` signals a process and then its group.
class StopRequests {
 public:
  // Whether this signal is a second request. Safe in a signal handler.
  bool is_repeat();

 private:
  int64_t first_ = 0;  // nanoseconds
};

// While it lives, a signal exits with 128 + n, unless `defer` has been called.
class SignalHandlers {
 public:
  SignalHandlers();
  ~SignalHandlers();
  SignalHandlers(const SignalHandlers&) = delete;
  SignalHandlers& operator=(const SignalHandlers&) = delete;

  static void defer();
  static int received();

 private:
  std::map<int, struct sigaction> previous_;
};

// While it lives, those signals and SIGCHLD stay pending: in this thread, and in the threads and processes
// that it starts.
class HeldSignals {
 public:
  HeldSignals();
  ~HeldSignals();
  HeldSignals(const HeldSignals&) = delete;
  HeldSignals& operator=(const HeldSignals&) = delete;

  // The next of them, or -1 if none comes within a tenth of a second.
  int take() const;

 private:
  sigset_t held_, previous_{};
};

// Passes the supervisor's signal on. It never counts as a second one, since Ctrl-C also reaches each rank.
void forward_signal(pid_t rank, int signal);
// As in "SIGKILL".
std::string signal_name(int signal);

}  // namespace ringlet
