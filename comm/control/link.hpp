// Whole messages over a socket. Nothing here blocks unless it is given a deadline.
#pragma once

#include <poll.h>

#include <optional>
#include <string>

#include <ringlet/comm/control/socket.hpp>
#include <ringlet/comm/control/wire.hpp>

namespace ringlet::comm {

class Link {
 public:
  Link() = default;
  explicit Link(Descriptor socket) : socket_(std::move(socket)), open_(static_cast<bool>(socket_)) {}

  const Descriptor& socket() const { return socket_; }
  // False once the other end has closed.
  bool open() const { return open_; }
  // Until this is called, a long message is an error: a stranger must not fill the memory.
  void trust() { trusted_ = true; }

  // Sends what fits, and queues the rest.
  void send(const Message& message);
  // What to give poll; it ignores a closed link.
  pollfd interest() const;
  // Writes and reads what it can. True if anything arrived.
  bool pump();
  // The next message that has arrived whole. Throws a WireError for bytes that are none, as does `receive`.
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
