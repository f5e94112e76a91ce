#include <ringlet/comm/control/wire.hpp>

#include <netdb.h>

#include <cmath>

namespace ringlet::comm {
namespace {

using Kind = Message::Kind;

constexpr uint32_t kMagic = 0x32474e52;  // "RNG2"

struct Header {
  uint32_t magic;
  Kind kind;
  int32_t from, to;
  uint64_t length;
};

}  // namespace

std::string encode(const Message& message) {
  return bytes_of(Header{kMagic, message.kind, message.from, message.to, message.body.size()}) + message.body;
}

std::string encode(const Hello& hello) {
  return pack({hello.challenge, hello.job, bytes_of(hello.rank), bytes_of(hello.size), hello.name});
}

std::string encode(const Failure& failure) {
  return pack({bytes_of(failure.status), failure.text, failure.is_loss ? "loss" : ""});
}

std::optional<Message> take_message(std::string_view& bytes, uint64_t longest) {
  if (bytes.size() < sizeof(Header)) return std::nullopt;
  const auto header = from_bytes<Header>(bytes.substr(0, sizeof(Header)));
  if (header.magic != kMagic) fail<WireError>("it is no message of this version of Ringlet");
  if (header.kind > Kind::goodbye)
    fail<WireError>("no message has the kind {}", static_cast<uint32_t>(header.kind));
  if (header.length > longest) fail<WireError>("a message of {} bytes is too long", header.length);
  if (bytes.size() - sizeof(Header) < header.length) return std::nullopt;
  Message message{header.kind, std::string(bytes.substr(sizeof(Header), header.length)), header.from,
                  header.to};
  bytes.remove_prefix(sizeof(Header) + header.length);
  return message;
}

void check_route(const Message& message, int neighbour, int rank, int size) {
  if (message.kind < Kind::mail) fail<WireError>("the ranks have met already");
  // Rank 0 passes these two on, so there they may have another receiver, and elsewhere another sender.
  const bool relayed = message.kind == Kind::mail || message.kind == Kind::calls;
  const auto exists = [size](int number) { return number >= 0 && number < size; };
  const bool from_fits = relayed && rank != 0 ? exists(message.from) : message.from == neighbour;
  const bool to_fits = relayed && rank == 0 ? exists(message.to) : message.to == rank;
  if (!from_fits || !to_fits || message.from == message.to) {
    fail<WireError>("it claims to go from rank {} to rank {}", message.from, message.to);
  }
}

Hello parse_hello(std::string_view body) {
  const std::vector<std::string> fields = unpack(body, 5);
  Hello hello{fields[0], fields[1], from_bytes<int>(fields[2]), from_bytes<int>(fields[3]), fields[4]};
  if (hello.challenge.size() != kChallengeBytes) fail<WireError>("a hello has no challenge");
  if (hello.name.empty()) fail<WireError>("a hello has no name");
  if (hello.rank < 1 || hello.rank >= hello.size) {
    fail<WireError>("a hello comes from rank {} of {}", hello.rank, hello.size);
  }
  return hello;
}

std::string parse_address(std::string_view body) {
  // An IPv6 address may end in % and the name of an interface.
  const std::string_view number = body.substr(0, body.find('%'));
  if (body.size() >= NI_MAXHOST || number.find_first_not_of("0123456789abcdef.:") != std::string_view::npos) {
    fail<WireError>("rank 0's address is not a number");
  }
  return std::string(body);
}

Heartbeat parse_heartbeat(std::string_view body) {
  const auto heartbeat = from_bytes<Heartbeat>(body);
  if (!std::isfinite(heartbeat.waited) || heartbeat.waited < 0 || heartbeat.busy < 0) {
    fail<WireError>("a heartbeat has waited {} s, with {} long works", heartbeat.waited, heartbeat.busy);
  }
  heartbeat.last_call.check();
  return heartbeat;
}

Failure parse_failure(std::string_view body) {
  const std::vector<std::string> fields = unpack(body, 3);
  const int status = from_bytes<int>(fields[0]);
  if (status < 1 || status > 255) fail<WireError>("a failure has the status {}", status);
  if (!fields[2].empty() && fields[2] != "loss") fail<WireError>("a failure is of no known kind");
  return {.status = status, .text = fields[1], .is_loss = !fields[2].empty()};
}

}  // namespace ringlet::comm
