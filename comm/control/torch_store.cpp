#include <ringlet/comm/control/torch_store.hpp>

#include <poll.h>
#include <sys/socket.h>

#include <thread>

#include <ringlet/comm/control/bytes.hpp>
#include <ringlet/core/error.hpp>

namespace ringlet::comm {
namespace {

// A request is its type, then its strings, each behind its length.
constexpr char kValidate = 0, kSet = 1, kGet = 3, kCheck = 5;
constexpr char kPresent = 0, kAbsent = 1;
constexpr uint32_t kValidation = 0x3C85F7CE;
constexpr uint64_t kLongestValue = 4096;

}  // namespace

std::string encode(const StoreEntry& entry) { return pack({bytes_of(entry.port), entry.attempt}); }

StoreEntry parse_store_entry(std::string_view bytes) {
  const std::vector<std::string> fields = unpack(bytes, 2);
  const int port = from_bytes<int>(fields[0]);
  if (port < 1 || port > 65535) fail<WireError>("there is no port {}", port);
  return {port, fields[1]};
}

std::optional<std::string> parse_store_answer(std::string_view bytes) {
  if (bytes.size() < sizeof(uint64_t)) return std::nullopt;
  const auto length = from_bytes<uint64_t>(bytes.substr(0, sizeof(uint64_t)));
  if (length > kLongestValue) fail<WireError>("a value of {} bytes is too long", length);
  if (bytes.size() - sizeof(uint64_t) < length) return std::nullopt;
  return unpack(bytes, 1)[0];
}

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
  // The store's older server closes the connection on a request for a key that it lacks.
  write(kCheck + bytes_of(uint64_t{1}) + pack({key}));
  const std::string presence = read_some();
  if (presence == std::string{kAbsent}) return "";
  if (presence != std::string{kPresent}) give_up();
  write(kGet + pack({key}));
  try {
    for (std::string answer;;) {
      answer += read_some();
      if (std::optional<std::string> value = parse_store_answer(answer)) return *value;
    }
  } catch (const WireError&) {
    give_up();
  }
}

void TorchStore::write(std::string_view bytes) {
  while (!bytes.empty()) {
    if (!wait_for(socket_, POLLOUT, deadline_)) give_up();
    const ssize_t count = send(socket_.number(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (count <= 0) give_up();
    bytes.remove_prefix(count);
  }
}

std::string TorchStore::read_some() {
  // A request sent just before the deadline still gets its answer, so that the caller reports what is late.
  if (!wait_for(socket_, POLLIN, std::max(deadline_, seconds_from_now(2)))) give_up();
  char buffer[kLongestValue];
  const ssize_t count = recv(socket_.number(), buffer, sizeof(buffer), 0);
  if (count <= 0) give_up();
  return {buffer, static_cast<size_t>(count)};
}

void TorchStore::give_up() const {
  fail("torchrun's store at {} does not answer: its agent has ended, or another program has the port",
       endpoint_.str());
}

}  // namespace ringlet::comm
