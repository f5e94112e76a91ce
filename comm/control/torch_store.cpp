#include <ringlet/comm/control/torch_store.hpp>

#include <poll.h>
#include <sys/socket.h>

#include <thread>

#include <ringlet/comm/control/bytes.hpp>
#include <ringlet/core/error.hpp>

namespace ringlet::comm {
namespace {

// A request is its type, then its strings, each behind its length.
constexpr char kValidate = 0, kSet = 1, kGet = 3;
constexpr uint32_t kValidation = 0x3C85F7CE;
constexpr uint64_t kLongestValue = 4096;

}  // namespace

TorchStore::TorchStore(Endpoint endpoint, Deadline deadline)
    : endpoint_(std::move(endpoint)), deadline_(deadline) {
  for (std::string cause;; std::this_thread::sleep_for(std::chrono::milliseconds(100))) {
    socket_ = try_connect(endpoint_, deadline_, cause);
    if (socket_) break;
    if (Clock::now() >= deadline_) fail("cannot reach torchrun's store at {}: {}", endpoint_.str(), cause);
  }
  write(kValidate + bytes_of(kValidation));
}

void TorchStore::set(const std::string& key, const std::string& value) { write(kSet + pack({key, value})); }

std::string TorchStore::get(const std::string& key) {
  write(kGet + pack({key}));
  const auto length = from_bytes<uint64_t>(read(sizeof(uint64_t)));
  if (length > kLongestValue) give_up();
  return read(length);
}

void TorchStore::write(std::string_view bytes) {
  while (!bytes.empty()) {
    if (!wait_for(socket_, POLLOUT, deadline_)) give_up();
    const ssize_t count = send(socket_.number(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (count <= 0) give_up();
    bytes.remove_prefix(count);
  }
}

std::string TorchStore::read(size_t count) {
  std::string bytes(count, '\0');
  for (size_t done = 0; done < count;) {
    // A request sent just before the deadline still gets its answer, so that the caller reports what is late.
    if (!wait_for(socket_, POLLIN, std::max(deadline_, seconds_from_now(2)))) give_up();
    const ssize_t arrived = recv(socket_.number(), bytes.data() + done, count - done, 0);
    if (arrived <= 0) give_up();
    done += arrived;
  }
  return bytes;
}

void TorchStore::give_up() const {
  fail("torchrun's store at {} does not answer: its agent has ended, or another program has the port",
       endpoint_.str());
}

}  // namespace ringlet::comm
