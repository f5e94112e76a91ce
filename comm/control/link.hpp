// Whole messages over a socket. Nothing here blocks unless it is given a deadline.
#pragma once

#include <poll.h>

#include <cstdint>
#include <optional>
#include <string>

#include <ringlet/comm/control/socket.hpp>

namespace ringlet::comm {

struct Message {
  enum class Kind : uint32_t { hello, refusal, welcome, start, mail, calls, heartbeat, failure, goodbye };
  Kind kind;
  std::string body;
  int from = 0, to = 0;
};

class Link {
 public:
  Link() = default;
  explicit Link(Descriptor socket) : socket_(std::move(socket)), open_(static_cast<bool>(socket_)) {}

  const Descriptor& socket() const { return socket_; }
  // False once the other end has closed, or has sent something that is no message.
  bool open() const { return open_; }
  // Until this is called, a long message closes the link: a stranger must not fill the memory.
  void trust() { trusted_ = true; }

  // Sends what fits, and queues the rest.
  void send(const Message& message);
  // What to give poll; it ignores a closed link.
  pollfd interest() const;
  // Writes and reads what it can. True if anything arrived.
  bool pump();
  // The next message that has arrived whole.
  std::optional<Message> take();

  // Empty at the deadline, or when the link closes.
  std::optional<Message> receive(Deadline deadline);
  void flush(Deadline deadline);

 private:
  void write_some();

  Descriptor socket_;
  bool open_ = false, trusted_ = false;
  std::string outgoing_, incoming_;
  size_t written_ = 0, taken_ = 0;
};

}  // namespace ringlet::comm
