// Non-blocking stream sockets: TCP between hosts, and nameless Unix sockets within one.
#pragma once

#include <chrono>
#include <string>
#include <utility>
#include <vector>

namespace ringlet::comm {

// It stands still while the process is suspended, so that Ctrl-Z uses up no deadline. It knows that from a
// gap between two readings, so whoever waits must read it ten times a second.
struct Clock : std::chrono::steady_clock {
  static time_point now();
};
using Deadline = Clock::time_point;

Deadline seconds_from_now(double seconds);

// Owns a file descriptor.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  ~Descriptor();
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }

  int number() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_;
};

struct Endpoint {
  std::string host;  // empty for a socket in Linux's abstract namespace, which needs no port and no file
  int port = 0;
  std::string local_name;

  std::string str() const;
};

// Listens on those of the host's addresses that are this machine's, and throws an InputError if none is.
// Port 0 takes any free port.
std::vector<Descriptor> listen_at(const Endpoint& endpoint);
// Empty when nobody is waiting. Other users' processes are turned away from a local socket.
Descriptor accept_from(const Descriptor& listener);
// One attempt. On failure the result is empty and `cause` says why.
Descriptor try_connect(const Endpoint& endpoint, Deadline deadline, std::string& cause);

// Waits for poll's `events`, and returns false at the deadline.
bool wait_for(const Descriptor& socket, short events, Deadline deadline);
int own_port(const Descriptor& socket);
// The other end's IP address, or "" on a Unix socket.
std::string peer_address(const Descriptor& socket);
// This end's IP address, or "" if the connection does not leave the host.
std::string outward_address(const Descriptor& socket);

}  // namespace ringlet::comm
