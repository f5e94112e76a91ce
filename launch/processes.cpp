#include <ringlet/launch/processes.hpp>

#include <fmt/core.h>
#include <unistd.h>

#include <fstream>
#include <sstream>

#include <ringlet/core/environment.hpp>

namespace ringlet {
namespace {

struct Status {
  pid_t parent = 0;
  int terminal = 0;
};

// The program's name comes first, in brackets, and may hold anything.
std::optional<Status> status_of(pid_t pid) {
  std::string line;
  if (!std::getline(std::ifstream(fmt::format("/proc/{}/stat", pid)), line, '\0')) return std::nullopt;
  Status status;
  std::string state, group, session;
  std::istringstream(line.substr(line.rfind(')') + 1)) >> state >> status.parent >> group >> session >>
      status.terminal;
  return status;
}

bool started_with(pid_t pid, const std::string& setting) {
  std::ifstream environment(fmt::format("/proc/{}/environ", pid));
  for (std::string entry; std::getline(environment, entry, '\0');) {
    if (entry == setting) return true;
  }
  return false;
}

}  // namespace

pid_t ancestor_that_set(const char* name) {
  const std::string setting = fmt::format("{}={}", name, variable(name));
  pid_t pid = getppid();
  while (started_with(pid, setting)) {
    const pid_t parent = status_of(pid).value_or(Status()).parent;
    if (parent == 0) break;
    pid = parent;
  }
  return pid;
}

bool is_ancestor(pid_t pid) {
  for (pid_t next = getppid(); next != pid;) {
    const std::optional<Status> status = status_of(next);
    // An ancestor that cannot be seen proves nothing, unless it is the one that adopts orphans.
    if (!status) return next > 1;
    next = status->parent;
  }
  return true;
}

std::optional<bool> has_terminal(pid_t pid) {
  const std::optional<Status> status = status_of(pid);
  return status ? std::optional(status->terminal != 0) : std::nullopt;
}

}  // namespace ringlet
