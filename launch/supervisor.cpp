#include <ringlet/launch/supervisor.hpp>

#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <map>

#include <ringlet/comm/shm/shared_memory.hpp>
#include <ringlet/core/error.hpp>
#include <ringlet/launch/placement.hpp>
#include <ringlet/launch/report.hpp>
#include <ringlet/launch/signals.hpp>
#include <ringlet/launch/world.hpp>

namespace ringlet {
namespace {

using State = BoardEntry::State;
using Variables = std::map<std::string, std::string>;

// Ranks end by themselves when one fails. Those that have not after this long are frozen, or still joining.
constexpr double kSecondsToEnd = 2;
// Beyond --timeout, for the other ranks to name a stopped one first.
constexpr double kSecondsToNotice = 1;

std::vector<char*> pointers_to(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& string : strings) pointers.push_back(string.data());
  pointers.push_back(nullptr);
  return pointers;
}

// By exec, since CUDA does not survive a fork. The command line is the kernel's record of it, because `main`
// may have changed its own.
pid_t start_copy(const Variables& variables) {
  std::vector<std::string> arguments, environment;
  std::ifstream command_line("/proc/self/cmdline");
  for (std::string word; std::getline(command_line, word, '\0');) arguments.push_back(word);
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!variables.contains(std::string(*entry, std::strcspn(*entry, "=")))) environment.emplace_back(*entry);
  }
  for (const auto& [name, value] : variables) environment.push_back(fmt::format("{}={}", name, value));

  // Not by posix_spawn, which waits for the exec, and so would hang with a rank that freezes before it.
  const std::vector<char*> words = pointers_to(arguments), settings = pointers_to(environment);
  const pid_t pid = fork();
  if (pid < 0) fail("cannot start a rank: {}", std::strerror(errno));
  if (pid > 0) return pid;
  tie_to_supervisor();
  execve("/proc/self/exe", words.data(), settings.data());
  std::perror("cannot start a rank");
  _exit(1);
}

Variables shared_variables(const LaunchOptions& options) {
  uint64_t nonce = getpid();
  if (getrandom(&nonce, sizeof(nonce), GRND_NONBLOCK) < 0) {
    nonce ^= comm::Clock::now().time_since_epoch().count();
  }
  return {{"WORLD_SIZE", std::to_string(*options.nnodes * *options.nproc)},
          {"LOCAL_WORLD_SIZE", std::to_string(*options.nproc)},
          {kJobVariable, options.nnodes == 1 ? std::to_string(nonce) : ""}};
}

// SIGCHLD needs a handler: if it were ignored, as a parent can arrange, the ranks would leave no status.
void on_child_signal(int /*signal*/) {}

// One start of this host's ranks.
class Supervisor {
 public:
  Supervisor(const LaunchOptions& options, const HeldSignals& signals, const std::string& run_folder)
      : board_(sizeof(BoardEntry) * *options.nproc), signals_(signals), timeout_(options.timeout) {
    Variables variables = shared_variables(options);
    variables[kRunFolderVariable] = run_folder;
    variables[kBoardVariable] = board_.path();
    for (int local = 0; local < *options.nproc; ++local) {
      const int rank = *options.node_rank * *options.nproc + local;
      variables["RANK"] = std::to_string(rank);
      variables["LOCAL_RANK"] = std::to_string(local);
      ranks_.push_back({rank, start_copy(variables), static_cast<BoardEntry*>(board_.data()) + local});
    }
  }

  int run() {
    while (reap() > 0) {
      const auto before = comm::Clock::now();
      const int signal = signals_.take();
      excuse_pause(comm::Clock::now() - before);
      if (is_stop_signal(signal)) on_stop_signal(signal);
      find_frozen();
      if (comm::Clock::now() >= deadline_) kill_all();
    }
    return conclude();
  }

  // Whether the job ended only because a rank died or froze, here or on another host. An error would return.
  bool has_lost_a_rank() const {
    const auto is_lost = [](const Rank& rank) {
      if (rank.entry->state == State::running) return rank.froze || (rank.died() && WIFSIGNALED(*rank.end));
      return rank.entry->is_loss;
    };
    const auto is_signalled = [](const Rank& rank) { return rank.stopped_by_signal(); };
    const auto has_error = [](const Rank& rank) {
      return rank.entry->state == State::failed ? !rank.entry->is_loss && rank.status() == 2
                                                : rank.died() && WIFEXITED(*rank.end);
    };
    return signal_ == 0 && std::ranges::any_of(ranks_, is_lost) &&
           std::ranges::none_of(ranks_, is_signalled) && std::ranges::none_of(ranks_, has_error);
  }

  std::string run_folder() const { return ranks_[0].entry->run_folder(); }

 private:
  struct Rank {
    int rank;
    pid_t pid;
    const BoardEntry* entry;
    std::optional<int> end;  // as waitpid gives it
    bool killed_here = false;
    comm::Deadline freezes_at = comm::Deadline::max();  // set while it is stopped
    bool froze = false;

    int status() const {
      if (WIFEXITED(*end)) return WEXITSTATUS(*end);
      const int signal = WTERMSIG(*end);
      return is_stop_signal(signal) ? kSignalStatus + signal : 1;
    }
    bool stopped_by_signal() const { return is_stop_signal(status() - kSignalStatus); }
    // Once it has finished, its status is the program's own, and only a signal is news.
    bool died() const {
      if (killed_here) return false;
      return entry->state == State::finished ? WIFSIGNALED(*end)
                                             : entry->state == State::running && *end != 0;
    }
  };

  // Returns how many still run.
  int reap() {
    int running = 0;
    for (Rank& rank : ranks_) {
      for (int end = 0; !rank.end && waitpid(rank.pid, &end, WNOHANG | WUNTRACED | WCONTINUED) == rank.pid;) {
        rank.freezes_at =
            WIFSTOPPED(end) ? comm::seconds_from_now(timeout_ + kSecondsToNotice) : comm::Deadline::max();
        if (WIFSTOPPED(end) || WIFCONTINUED(end)) continue;
        rank.end = end;
        const bool failed = end != 0 && rank.entry->state != State::finished;
        if (failed) deadline_ = std::min(deadline_, comm::seconds_from_now(kSecondsToEnd));
      }
      running += rank.end ? 0 : 1;
    }
    return running;
  }

  // While this process was suspended too, the ranks were not frozen: the whole job was.
  void excuse_pause(comm::Clock::duration wait) {
    if (wait < std::chrono::seconds(1)) return;
    for (Rank& rank : ranks_) {
      if (rank.freezes_at != comm::Deadline::max()) rank.freezes_at += wait;
    }
  }

  // The ranks watch each other, but nobody watches one that is alone, or the last to exit.
  void find_frozen() {
    for (Rank& rank : ranks_) {
      if (rank.end || comm::Clock::now() < rank.freezes_at) continue;
      rank.froze = true;
      deadline_ = comm::Clock::now();
    }
    // After a failure, a rank that is stopped will not end by itself.
    const auto is_still = [](const Rank& rank) {
      return rank.end || rank.freezes_at != comm::Deadline::max();
    };
    if (deadline_ != comm::Deadline::max() && std::ranges::all_of(ranks_, is_still)) kill_all();
  }

  // The first has the ranks stop in their own time, and a second kills them.
  void on_stop_signal(int signal) {
    signal_ = signal;
    if (requests_.is_repeat()) return kill_all();
    for (const Rank& rank : ranks_) {
      if (!rank.end) forward_signal(rank.pid, signal);
    }
  }

  void kill_all() {
    for (Rank& rank : ranks_) {
      if (rank.end) continue;
      rank.killed_here = true;
      kill(rank.pid, SIGKILL);
    }
  }

  // Prints the cause of a failure, and not its echoes in the other ranks.
  int conclude() const {
    const auto in_state = [](State state) {
      return [state](const Rank& rank) { return rank.entry->state == state; };
    };
    if (const auto dead = std::ranges::find_if(ranks_, &Rank::died); dead != ranks_.end()) {
      if (signal_ != 0 && dead->stopped_by_signal()) return dead->status();
      tell_user(describe_death(*dead));
      return dead->stopped_by_signal() ? dead->status() : 1;
    }
    if (const auto failed = std::ranges::find_if(ranks_, in_state(State::failed)); failed != ranks_.end()) {
      print_errors();
      return failed->status();
    }
    if (const auto told = std::ranges::find_if(ranks_, in_state(State::bystander)); told != ranks_.end()) {
      tell_user(told->entry->text);
      return told->status();
    }
    if (const auto frozen = std::ranges::find_if(ranks_, &Rank::froze); frozen != ranks_.end()) {
      tell_user(fmt::format("rank {} (pid {}) froze: it has been stopped for over {} s (--timeout)",
                            frozen->rank, frozen->pid, timeout_));
    }
    if (std::ranges::any_of(ranks_, &Rank::killed_here)) return signal_ != 0 ? kSignalStatus + signal_ : 1;
    return std::ranges::max(ranks_, {}, &Rank::status).status();
  }

  std::string describe_death(const Rank& rank) const {
    std::string text = fmt::format("rank {} (pid {}) ", rank.rank, rank.pid);
    if (WIFSIGNALED(*rank.end)) {
      text += "was killed by " + signal_name(WTERMSIG(*rank.end));
    } else if (rank.stopped_by_signal()) {
      text += "was stopped by " + signal_name(rank.status() - kSignalStatus);
    } else {
      text += fmt::format("exited with status {}", rank.status());
    }
    if (rank.entry->state == State::finished) return text + " after launch had returned";
    if (rank.entry->step_plus_one > 0) text += fmt::format(" at step {}", rank.entry->step_plus_one - 1);
    const size_t others = ranks_.size() - 1;
    return others == 0 ? text
                       : fmt::format("{}; stopping {} other rank{}", text, others, others == 1 ? "" : "s");
  }

  void print_errors() const {
    std::map<std::string, std::vector<int>> ranks_by_error;
    for (const Rank& rank : ranks_) {
      if (rank.entry->state == State::failed) ranks_by_error[rank.entry->text].push_back(rank.rank);
    }
    for (const auto& [error, ranks] : ranks_by_error) {
      tell_user(ranks.size() == ranks_.size() ? error
                                              : fmt::format("{}: {}", comm::list_ranks(ranks), error));
    }
  }

  comm::SharedMemory board_;
  std::vector<Rank> ranks_;
  const HeldSignals& signals_;
  double timeout_;
  StopRequests requests_;
  int signal_ = 0;
  comm::Deadline deadline_ = comm::Deadline::max();
};

}  // namespace

int supervise(const LaunchOptions& options) {
  std::signal(SIGCHLD, on_child_signal);
  const HeldSignals signals;  // the ranks start with them held too, until they can handle them
  std::string run_folder;
  for (int restart = 1;; ++restart) {
    Supervisor supervisor(options, signals, run_folder);
    const int status = supervisor.run();
    if (status == 0 || options.max_restarts == 0 || !supervisor.has_lost_a_rank()) return status;
    if (restart > options.max_restarts) {
      tell_user(fmt::format("giving up, since --max-restarts is {}", options.max_restarts));
      return status;
    }
    if (!supervisor.run_folder().empty()) run_folder = supervisor.run_folder();
    tell_user(fmt::format("starting the ranks again{} (restart {} of {})",
                          run_folder.empty() ? "" : ", to go on with the run in " + run_folder, restart,
                          options.max_restarts));
  }
}

void tie_to_supervisor() {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  prctl(PR_SET_NAME, program_invocation_short_name);  // `top` would show "exe"
}

}  // namespace ringlet
