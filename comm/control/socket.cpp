#include <ringlet/comm/control/socket.hpp>

#include <arpa/inet.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <mutex>
#include <set>

#include <ringlet/core/error.hpp>

namespace ringlet::comm {
namespace {

struct Address {
  sockaddr_storage storage{};
  socklen_t length = sizeof(storage);

  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }
  bool is_local() const { return storage.ss_family == AF_UNIX; }
  // IPv4 and IPv6 keep it in the same place.
  void set_port(int port) { reinterpret_cast<sockaddr_in&>(storage).sin_port = htons(port); }

  // The numeric host and the port, or neither for a Unix socket.
  std::pair<std::string, int> numbers() {
    if (is_local()) return {"", 0};
    char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "0";
    getnameinfo(get(), length, host, sizeof(host), port, sizeof(port), NI_NUMERICHOST | NI_NUMERICSERV);
    return {host, std::stoi(port)};
  }
};

Address address_of(const Descriptor& socket, decltype(getsockname) end = getsockname) {
  Address address;
  end(socket.number(), address.get(), &address.length);
  return address;
}

bool is_loopback(const std::string& host) {
  in_addr number{};
  return host == "::1" || (host.starts_with("127.") && inet_pton(AF_INET, host.c_str(), &number) == 1);
}

std::vector<Address> resolve(const Endpoint& endpoint, std::string& cause) {
  if (endpoint.host.empty()) {
    Address address;
    auto& local = reinterpret_cast<sockaddr_un&>(address.storage);
    local.sun_family = AF_UNIX;
    const size_t copied = endpoint.local_name.copy(local.sun_path + 1, sizeof(local.sun_path) - 1);
    address.length = offsetof(sockaddr_un, sun_path) + 1 + copied;
    return {address};
  }
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const char* host = endpoint.host == "localhost" ? "127.0.0.1" : endpoint.host.c_str();
  if (const int error = getaddrinfo(host, std::to_string(endpoint.port).c_str(), &hints, &found)) {
    cause = gai_strerror(error);
    return {};
  }
  std::vector<Address> addresses;
  for (const addrinfo* entry = found; entry != nullptr; entry = entry->ai_next) {
    addresses.push_back({.length = entry->ai_addrlen});
    std::memcpy(addresses.back().get(), entry->ai_addr, entry->ai_addrlen);
  }
  freeaddrinfo(found);
  return addresses;
}

// Debian gives a host's own name a loopback address there, while the others know the name by another. Which
// one that is cannot be told from here, so such a name means them all.
std::vector<Address> addresses_to_listen_at(const Endpoint& endpoint, std::string& cause) {
  std::vector<Address> addresses = resolve(endpoint, cause);
  const bool means_loopback =
      is_loopback(endpoint.host) || endpoint.host.find("localhost") != std::string::npos;
  const auto is_inward = [](Address& address) { return is_loopback(address.numbers().first); };
  if (addresses.empty() || means_loopback || !std::ranges::all_of(addresses, is_inward)) return addresses;
  addresses = resolve({"0.0.0.0", endpoint.port}, cause);
  for (const Address& address : resolve({"::", endpoint.port}, cause)) addresses.push_back(address);
  return addresses;
}

Descriptor open_socket(const Address& address) {
  Descriptor opened(socket(address.storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!opened && (errno == EMFILE || errno == ENFILE)) fail("cannot open a socket: {}", std::strerror(errno));
  return opened;
}

void set_option(const Descriptor& socket, int level, int option, int value) {
  setsockopt(socket.number(), level, option, &value, sizeof(value));
}

// Readies a new connection, and says whether to keep it.
bool admit(const Descriptor& socket) {
  Address own = address_of(socket);
  if (own.is_local()) {
    ucred peer{};
    socklen_t length = sizeof(peer);
    return getsockopt(socket.number(), SOL_SOCKET, SO_PEERCRED, &peer, &length) == 0 && peer.uid == geteuid();
  }
  set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  // Retrying a port where nobody listens yet can connect a socket to itself.
  return own.numbers() != address_of(socket, getpeername).numbers();
}

int connect_error(const Descriptor& socket, Address& address, Deadline deadline) {
  if (!socket) return errno;
  if (connect(socket.number(), address.get(), address.length) == 0) return 0;
  if (errno != EINPROGRESS) return errno;
  if (!wait_for(socket, POLLOUT, deadline)) return ETIMEDOUT;
  int error = 0;
  socklen_t length = sizeof(error);
  getsockopt(socket.number(), SOL_SOCKET, SO_ERROR, &error, &length);
  return error;
}

}  // namespace

Clock::time_point Clock::now() {
  constexpr std::chrono::milliseconds kLongestGap{300};
  static std::mutex mutex;
  static time_point last_reading = steady_clock::now(), time = last_reading;
  const std::lock_guard lock(mutex);
  const time_point reading = steady_clock::now();
  return time += std::min<duration>(reading - std::exchange(last_reading, reading), kLongestGap);
}

Deadline seconds_from_now(double seconds) {
  return Clock::now() + std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(seconds));
}

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

std::string Endpoint::str() const {
  return host.empty() ? "this host's socket @" + local_name : fmt::format("{}:{}", host, port);
}

std::vector<Descriptor> listen_at(const Endpoint& endpoint) {
  std::string cause;
  std::vector<Descriptor> listeners;
  std::set<std::string> taken;
  for (Address& address : addresses_to_listen_at(endpoint, cause)) {
    if (!taken.insert(address.numbers().first).second) continue;
    if (!listeners.empty()) address.set_port(own_port(listeners[0]));
    Descriptor socket = open_socket(address);
    set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
    set_option(socket, IPPROTO_IPV6, IPV6_V6ONLY, 1);
    if (bind(socket.number(), address.get(), address.length) == 0 &&
        listen(socket.number(), SOMAXCONN) == 0) {
      listeners.push_back(std::move(socket));
    } else if (errno == EADDRINUSE) {
      fail("{} is in use, perhaps by another job: choose another {}", endpoint.str(),
           endpoint.host.empty() ? "--job-id" : "--master-port or MASTER_PORT");
    } else {
      cause = errno == EADDRNOTAVAIL ? "it is not an address of this host" : std::strerror(errno);
    }
  }
  if (listeners.empty()) {
    fail<InputError>("rank 0 cannot listen at {}: {}. Check --master-addr or MASTER_ADDR", endpoint.str(),
                     cause);
  }
  return listeners;
}

Descriptor accept_from(const Descriptor& listener) {
  Descriptor socket(accept4(listener.number(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (!socket && errno == EMFILE) fail("cannot accept another rank: {}", std::strerror(errno));
  return socket && admit(socket) ? std::move(socket) : Descriptor();
}

Descriptor try_connect(const Endpoint& endpoint, Deadline deadline, std::string& cause) {
  for (Address& address : resolve(endpoint, cause)) {
    Descriptor socket = open_socket(address);
    // One address that drops packets must not use up the time of the others.
    const int error = connect_error(socket, address, std::min(deadline, seconds_from_now(4)));
    if (error == 0 && admit(socket)) return socket;
    if (error != ETIMEDOUT || cause.empty()) cause = std::strerror(error == 0 ? ECONNREFUSED : error);
  }
  return Descriptor();
}

bool wait_for(const Descriptor& socket, short events, Deadline deadline) {
  for (pollfd entry{socket.number(), events, 0};;) {
    const int64_t left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
    if (poll(&entry, 1, static_cast<int>(std::clamp<int64_t>(left, 0, 100))) > 0) return true;
    if (left <= 0) return false;
  }
}

int own_port(const Descriptor& socket) { return address_of(socket).numbers().second; }

std::string peer_address(const Descriptor& socket) { return address_of(socket, getpeername).numbers().first; }

std::string outward_address(const Descriptor& socket) {
  const std::string host = address_of(socket).numbers().first;
  return is_loopback(host) ? "" : host;
}

}  // namespace ringlet::comm
