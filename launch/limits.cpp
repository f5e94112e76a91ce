#include <ringlet/launch/limits.hpp>

#include <sys/resource.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include <ringlet/core/error.hpp>

namespace ringlet {
namespace {

std::string limit_on(int resource) {
  rlimit limit{};
  getrlimit(resource, &limit);
  return limit.rlim_cur == RLIM_INFINITY ? "unlimited" : std::to_string(limit.rlim_cur);
}

}  // namespace

void require_descriptors(int connections) {
  // For the streams, the shared memory, a run's files and the data. Gloo doubles rank 0's connections.
  constexpr rlim_t kOwn = 16, kComfortable = 256;
  const auto least = kOwn + static_cast<rlim_t>(connections), wanted = 2 * least + kComfortable;
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur >= wanted) return;
  limit.rlim_cur = std::min(wanted, limit.rlim_max);
  setrlimit(RLIMIT_NOFILE, &limit);
  if (limit.rlim_cur >= least) return;
  fail("a rank of this job needs {} open files, but the limit is {}: raise ulimit -n", least, limit.rlim_cur);
}

std::string naming_the_limit(const std::string& text) {
  const auto up_to = [&](int error) {
    const std::string cause = std::strerror(error);
    const size_t place = text.find(cause);
    return place == std::string::npos ? "" : text.substr(0, place + cause.size());
  };
  if (const std::string start = up_to(ENFILE); !start.empty())
    return start + "; raise the sysctl fs.file-max";
  if (const std::string start = up_to(EMFILE); !start.empty()) {
    return fmt::format("{}; raise ulimit -n, which is {}", start, limit_on(RLIMIT_NOFILE));
  }
  // That is all that std::thread says.
  const bool is_of_thread = text == std::strerror(EAGAIN);
  if (!is_of_thread && (!text.starts_with("cannot start") || up_to(EAGAIN).empty())) return text;
  return fmt::format(
      "{}{}; there are too many processes and threads. Raise ulimit -u, which is {}, or the container's "
      "pids.max, "
      "or lower --nproc or --threads",
      is_of_thread ? "cannot start a thread: " : "", text, limit_on(RLIMIT_NPROC));
}

}  // namespace ringlet
