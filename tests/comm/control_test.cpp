// The parts of the control plane that need no second process.
#include <doctest/doctest.h>
#include <fmt/core.h>
#include <sys/socket.h>

#include <random>

#include <ringlet/comm/control/bytes.hpp>
#include <ringlet/comm/control/rendezvous.hpp>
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

TEST_CASE("a link closes on noise, and on a long message from a stranger") {
  auto [near, far] = linked();
  SUBCASE("noise") { send(near.socket().number(), std::string(64, 'x').data(), 64, 0); }
  SUBCASE("a long message") { near.send({Message::Kind::hello, std::string(5000, 'x')}); }
  CHECK(!far.receive(seconds_from_now(60)));
  CHECK(!far.open());
}

TEST_CASE("packed strings come back, and cut ones are not read past their end") {
  const std::vector<std::string> strings = {"", std::string("a\0b", 3), "rank"};
  const std::string packed = pack(strings);
  CHECK(unpack(packed) == strings);
  for (size_t length = 0; length < packed.size(); ++length) {
    CHECK(unpack(packed.substr(0, length)) != strings);
  }
  CHECK(unpack(std::string(12, '\xff')) == std::vector<std::string>{"\xff\xff\xff\xff"});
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
