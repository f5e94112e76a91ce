#include <ringlet/comm/control/key.hpp>
#include <ringlet/comm/control/torch_store.hpp>
#include <ringlet/comm/control/wire.hpp>
#include <tests/fuzz/target.hpp>

namespace ringlet::comm {
namespace {

using Kind = Message::Kind;

// What a rank does with a message: while they meet, and later as rank 0 of three with one from rank 1.
void handle(const Message& message, Ledger& ledger, Watchdog& watchdog) {
  if (message.kind == Kind::hello || message.kind == Kind::start) {
    const std::string text = Key().verify(message, "challenges").value_or("");
    const std::string again = message.kind == Kind::hello ? encode(parse_hello(text)) : parse_address(text);
    return expect(again == text, "a greeting changes on its way");
  }
  check_route(message, 1, 0, 3);
  expect(message.from == 1 && message.to >= 0 && message.to < 3, "a rank that does not exist gets through");
  if (message.kind == Kind::failure) {
    expect(encode(parse_failure(message.body)) == message.body, "a failure changes on its way");
  } else if (message.kind == Kind::heartbeat) {
    watchdog.update(message.from, parse_heartbeat(message.body));
    watchdog.find_silent(1);
    watchdog.find_stuck();
    watchdog.describe_death(message.from);
  } else if (message.kind == Kind::calls) {
    ledger.receive(message.from, message.body);
    ledger.compare();
  }
}

void read_frames(const std::string& bytes) {
  Ledger ledger(0);
  ledger.record({.kind = Call::Kind::all_reduce, .count = 7850}, 1, 2);
  Watchdog watchdog({"rank 0", "rank 1", "rank 2"}, 2);
  std::string_view rest = bytes;
  while (const std::optional<Message> message = take_message(rest, 4096)) handle(*message, ledger, watchdog);
}

FuzzTarget::Seeds frames() {
  const Call call{.kind = Call::Kind::all_reduce, .count = 7850};
  const Hello hello{std::string(kChallengeBytes, 'c'), "job", 1, 3, "host"};
  return {encode(Key().sign(Kind::hello, encode(hello), "challenges")) +
              encode(Key().sign(Kind::start, "fe80::1%eth0", "challenges")),
          encode(Message{Kind::mail, "bytes", 1, 2}) + encode(Message{Kind::calls, bytes_of(call), 1, 0}) +
              encode(Message{Kind::heartbeat, bytes_of(Heartbeat{5, 3.5, 0, call}), 1, 0}) +
              encode(Message{Kind::failure, encode(Failure{2, "bad file"}), 1, 0})};
}

void read_store_answer(const std::string& bytes) {
  const std::optional<std::string> value = parse_store_answer(bytes);
  if (value) expect(encode(parse_store_entry(*value)) == *value, "an entry changes on its way");
}

template <void (*read)(const std::string&)>
void refusing(const std::string& bytes) {
  try {
    read(bytes);
  } catch (const WireError& error) {
    throw InputError(error.what());
  }
}

const FuzzTarget kControl("control", frames, refusing<read_frames>);
const FuzzTarget kStore(
    "store", [] { return FuzzTarget::Seeds{pack({encode(StoreEntry{29500, "attempt"})})}; },
    refusing<read_store_answer>);

}  // namespace
}  // namespace ringlet::comm
