#include <ringlet/comm/control/link.hpp>

#include <sys/socket.h>

#include <cerrno>

namespace ringlet::comm {
namespace {

constexpr uint64_t kLongestFromStranger = 4096, kLongestFromRank = uint64_t{1} << 40;

bool would_block() { return errno == EAGAIN || errno == EINTR; }

}  // namespace

void Link::send(const Message& message) {
  outgoing_ += encode(message);
  write_some();
}

pollfd Link::interest() const {
  return {open_ ? socket_.number() : -1, static_cast<short>(POLLIN | (outgoing_.empty() ? 0 : POLLOUT)), 0};
}

// A failed write does not close the link: the peer's last words may still be there to read.
void Link::write_some() {
  if (outgoing_.empty()) return;
  const ssize_t count =
      ::send(socket_.number(), outgoing_.data() + written_, outgoing_.size() - written_, MSG_NOSIGNAL);
  if (count < 0 && would_block()) return;
  written_ = count < 0 ? outgoing_.size() : written_ + count;
  if (written_ < outgoing_.size()) return;
  outgoing_ = std::string();
  written_ = 0;
}

bool Link::pump() {
  if (!open_) return false;
  write_some();
  char buffer[1 << 16];
  const ssize_t count = recv(socket_.number(), buffer, sizeof(buffer), 0);
  if (count <= 0) {
    open_ = count < 0 && would_block();
    return false;
  }
  incoming_.erase(0, std::exchange(taken_, 0));
  incoming_.append(buffer, count);
  return true;
}

std::optional<Message> Link::take() {
  std::string_view unread = std::string_view(incoming_).substr(taken_);
  std::optional<Message> message = take_message(unread, trusted_ ? kLongestFromRank : kLongestFromStranger);
  taken_ = incoming_.size() - unread.size();
  return message;
}

std::optional<Message> Link::receive(Deadline deadline) {
  for (;; pump()) {
    if (std::optional<Message> message = take()) return message;
    if (!open_ || !wait_for(socket_, interest().events, deadline)) return std::nullopt;
  }
}

void Link::flush(Deadline deadline) {
  while (open_ && !outgoing_.empty() && wait_for(socket_, POLLOUT, deadline)) write_some();
}

}  // namespace ringlet::comm
