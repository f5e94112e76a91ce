// NCCL takes its settings from the environment. It fills the gaps from its nccl.conf files, so a default that
// Ringlet set blindly would override the user's file and the administrator's.
#include <fmt/core.h>
#include <pwd.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>

#include <ringlet/comm/groups.hpp>
#include <ringlet/core/environment.hpp>

namespace ringlet::comm {
namespace {

// NCCL asks the user database, not HOME.
std::string users_file() {
  if (std::string named = variable("NCCL_CONF_FILE"); !named.empty()) return named;
  const passwd* user = getpwuid(getuid());
  return user != nullptr ? std::string(user->pw_dir) + "/.nccl.conf" : "";
}

bool file_sets(const std::string& path, const std::string& name) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(name + "=")) return true;
  }
  return false;
}

void set_default(const char* name, const char* value) {
  if (!file_sets(users_file(), name) && !file_sets("/etc/nccl.conf", name)) setenv(name, value, 0);
}

void insist(const char* name, const std::string& value) { setenv(name, value.c_str(), 1); }

}  // namespace

void configure_nccl(int rank, bool share_gpu, bool one_host) {
  set_default("NCCL_ALGO", "Ring");
  // Otherwise calls could return before their work is on the stream.
  insist("NCCL_COMM_BLOCKING", "1");
  if (one_host) set_default("NCCL_SOCKET_IFNAME", "lo");
  if (!share_gpu) return;
  // NCCL refuses two ranks on one GPU of one host, so each rank claims a host of its own. They then talk
  // through the network, and only sockets are sure to reach their own machine.
  insist("NCCL_HOSTID", fmt::format("ringlet-{}-{}", rank, getpid()));
  insist("NCCL_NET", "Socket");
}

}  // namespace ringlet::comm
