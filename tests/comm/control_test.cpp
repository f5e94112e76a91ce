// The parts of the control plane that need no second process.
#include <doctest/doctest.h>
#include <fmt/core.h>
#include <sys/socket.h>

#include <random>

#include <ringlet/comm/control/bytes.hpp>
#include <ringlet/comm/control/rendezvous.hpp>
#include <ringlet/comm/control/torch_store.hpp>
#include <ringlet/comm/control/watchdog.hpp>

namespace ringlet::comm {
namespace {

bool says(const std::optional<std::string>& text, const std::string& part) {
  return text && text->find(part) != std::string::npos;
}

std::pair<Link, Link> linked() {
  int ends[2];
  REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
  return {Link(Descriptor(ends[0])), Link(Descriptor(ends[1]))};
}

TEST_CASE("messages of any length arrive whole and in order") {
  auto [near, far] = linked();
  far.trust();
  std::mt19937 random(1);
  std::vector<std::string> bodies;
  for (int i = 0; i < 40; ++i) {
    bodies.emplace_back(random() % (1U << (random() % 21)), static_cast<char>(i));
    near.send({Message::Kind::mail, bodies.back(), i});
  }
  for (size_t arrived = 0; arrived < bodies.size(); near.pump(), far.pump()) {
    while (const std::optional<Message> message = far.take()) {
      CHECK(message->from == arrived);
      CHECK((message->body == bodies[arrived++]));
    }
  }
}

TEST_CASE("a link refuses noise, and a long message from a stranger") {
  auto [near, far] = linked();
  SUBCASE("noise") { send(near.socket().number(), std::string(64, 'x').data(), 64, 0); }
  SUBCASE("a long message") { near.send({Message::Kind::hello, std::string(5000, 'x')}); }
  CHECK_THROWS_AS(far.receive(seconds_from_now(60)), WireError);
}

TEST_CASE("packed strings come back, and cut ones are not read past their end") {
  const std::vector<std::string> strings = {"", std::string("a\0b", 3), "rank"};
  const std::string packed = pack(strings);
  CHECK(unpack(packed) == strings);
  for (size_t length = 0; length < packed.size(); ++length) {
    CHECK_THROWS_AS(unpack(packed.substr(0, length), 3), WireError);
  }
  CHECK_THROWS_AS(unpack(std::string(12, '\xff')), WireError);
}

TEST_CASE("a rank takes only what rank 0 may send or pass on") {
  using Kind = Message::Kind;
  CHECK_NOTHROW(check_route({Kind::mail, "", 2, 1}, 0, 1, 3));
  CHECK_NOTHROW(check_route({Kind::heartbeat, "", 0, 1}, 0, 1, 3));
  for (const Message& message :
       {Message{Kind::mail, "", 3, 1}, Message{Kind::calls, "", -1, 1}, Message{Kind::mail, "", 1, 1},
        Message{Kind::mail, "", 0, 2}, Message{Kind::heartbeat, "", 2, 1}, Message{Kind::start, "", 0, 1}}) {
    CHECK_THROWS_AS(check_route(message, 0, 1, 3), WireError);
  }
  CHECK(parse_address("fe80::1%wire") == "fe80::1%wire");
  CHECK_THROWS_AS(parse_address("elsewhere.example"), WireError);
}

TEST_CASE("the answers of torchrun's store are checked") {
  const std::string answer = pack({encode(StoreEntry{4321, "first"})});
  for (size_t length = 0; length < answer.size(); ++length)
    CHECK(!parse_store_answer(answer.substr(0, length)));
  CHECK(parse_store_entry(*parse_store_answer(answer)).port == 4321);
  CHECK_THROWS_AS(parse_store_answer(answer + "x"), WireError);
  CHECK_THROWS_AS(parse_store_answer("HTTP/1.1 400"), WireError);
  for (const int port : {-1, 0, 65536})
    CHECK_THROWS_AS(parse_store_entry(encode(StoreEntry{port})), WireError);
}

TEST_CASE("the ledger finds the first difference, however the calls arrive") {
  std::mt19937 random(2);
  for (int trial = 0; trial < 50; ++trial) {
    Ledger first(0), second(1);
    const int wrong = static_cast<int>(random() % 60);
    std::optional<std::string> found;
    for (int sent = 0, own = 0; !found && (sent < 99 || own < 99);) {
      if (random() % 2 == 0) first.record({.kind = Call::Kind::all_reduce, .count = sent++}, 1, 1);
      if (random() % 2 == 0) {
        second.record({.kind = own >= wrong ? Call::Kind::all_gather : Call::Kind::all_reduce, .count = own},
                      0, 0);
        ++own;
      }
      if (random() % 3 == 0) second.receive(0, first.take_unsent()[1]);
      found = second.compare();
    }
    CHECK(found ==
          fmt::format("the ranks disagree on collective {0}: rank 0 came to all_reduce (sum) of {1} f32, "
                      "but rank 1 to all_gather of {1} f32",
                      wrong + 1, wrong));
  }
}

struct Job {
  Watchdog watchdog{{"A", "B", "C"}, 10};

  // Lets seconds pass, with a heartbeat each second from those that have one.
  std::optional<std::string> run(int seconds, const std::vector<std::optional<Heartbeat>>& heartbeats) {
    for (int second = 0; second < seconds; ++second) {
      for (int rank = 0; rank < 3; ++rank) {
        if (!heartbeats[rank]) continue;
        watchdog.heard(rank);
        watchdog.update(rank, *heartbeats[rank]);
      }
      if (auto silent = watchdog.find_silent(1)) return silent;
      if (auto stuck = watchdog.find_stuck()) return stuck;
    }
    return std::nullopt;
  }
};

constexpr Heartbeat kWorking{.step = 7}, kWaiting{.waited = 99}, kSaving{.busy = 1};

TEST_CASE("the watchdog blames the rank that the others wait for") {
  CHECK(!Job().run(50, {kWorking, kWorking, kWorking}));
  CHECK(says(Job().run(50, {kWaiting, kWorking, kWaiting}), "B at or after step 7 froze"));
  CHECK(says(Job().run(50, {kWaiting, kWaiting, kWaiting}), "every rank is waiting"));
  CHECK(says(Job().run(50, {kWorking, kWorking, std::nullopt}), "C froze"));
}

TEST_CASE("a rank that stops while it waits or saves is still found") {
  for (const Heartbeat& last : {kWaiting, kSaving}) {
    Job job;
    CHECK(!job.run(1, {kWorking, last, kWorking}));
    CHECK(says(job.run(50, {kWaiting, std::nullopt, kWaiting}), "B froze"));
  }
}

TEST_CASE("waiting for a save does not count, even just after it") {
  Job job;
  CHECK(!job.run(50, {kSaving, kWaiting, kWaiting}));
  CHECK(!job.run(9, {kWorking, kWaiting, kWaiting}));
  CHECK(job.run(3, {kWorking, kWaiting, kWaiting}));
}

TEST_CASE("long work that is itself stuck in a wait excuses nobody") {
  CHECK(says(Job().run(50, {Heartbeat{.waited = 99, .busy = 1}, kWorking, kWaiting}), "B at or after"));
}

TEST_CASE("ranks are listed in words") {
  CHECK(list_ranks({3}) == "rank 3");
  CHECK(list_ranks({1, 2, 5}) == "ranks 1, 2 and 5");
  CHECK(list_ranks(std::vector<int>(100, 1)).ends_with("1, 1 and 84 more"));
}

}  // namespace
}  // namespace ringlet::comm
