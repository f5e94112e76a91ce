#include <ringlet/comm/control/rendezvous.hpp>

#include <unistd.h>

#include <algorithm>
#include <thread>

#include <ringlet/comm/control/key.hpp>
#include <ringlet/comm/control/reception.hpp>
#include <ringlet/comm/control/torch_store.hpp>

namespace ringlet::comm {
namespace {

using Kind = Message::Kind;

constexpr const char* kNoRinglet = "what listens there does not answer as Ringlet does";

// The side of every rank but 0.
class Guest {
 public:
  Guest(const Meeting& meeting, Star& star) : meeting_(meeting), star_(star) {
    if (!meeting.endpoint.host.empty()) key_ = Key::of_user();
    if (meeting.behind_torch_store) store_.emplace(meeting.endpoint, deadline_);
  }

  void join() {
    Deadline notice = seconds_from_now(kSecondsBeforeNotice);
    // Ranks of one host start within a millisecond of each other, and those of a cluster within minutes.
    using std::chrono::microseconds;
    for (microseconds pause(100);; pause = std::min(pause * 5 / 4, microseconds(200'000))) {
      const std::string cause = knock();
      if (cause.empty()) return;
      if (Clock::now() >= deadline_) {
        fail<RankLost>("cannot reach rank 0 at {} within {} s (--timeout): {}", meeting_.endpoint.str(),
                       meeting_.timeout, cause);
      }
      if (Clock::now() >= notice) {
        meeting_.notify(fmt::format("waiting for rank 0 at {}: {}", meeting_.endpoint.str(), cause));
        notice = Deadline::max();
      }
      std::this_thread::sleep_for(pause);
    }
  }

  void wait_for_start() {
    Link& link = star_.links[0];
    try {
      // Rank 0 began its own wait earlier, and knows who is missing: leave it the time to say so.
      const std::optional<Message> start = link.receive(seconds_from_now(meeting_.timeout + 1));
      if (!start)
        fail<RankLost>("{} {} before all ranks had joined", star_.names[0], link.open() ? "froze" : "died");
      if (start->kind == Kind::failure) fail<RankLost>("{}", parse_failure(start->body).text);
      if (start->kind != Kind::start) fail<WireError>("the job has not started");
      star_.address = parse_address(start->body);
    } catch (const WireError& error) {
      fail("{} sent a bad message: {}", star_.names[0], error.what());
    }
    // That address serves a rank that reached rank 0 over loopback, and so is on its host.
    if (const std::string own = outward_address(link.socket()); !own.empty()) star_.address = own;
  }

 private:
  // One attempt to be let in. Returns why it failed, or "".
  std::string knock() {
    Endpoint endpoint = meeting_.endpoint;
    const std::string entry = store_ ? store_->get(kStoreKey) : "";
    if (store_ && entry.empty()) return "it has not started";
    try {
      if (store_) endpoint.port = parse_store_entry(entry).port;
      std::string cause;
      Link link(try_connect(endpoint, deadline_, cause));
      return link.open() ? introduce(std::move(link), meeting_.job + entry) : cause;
    } catch (const WireError&) {
      return kNoRinglet;
    }
  }

  std::string introduce(Link link, const std::string& job) {
    const Deadline soon = std::min(deadline_, seconds_from_now(kSecondsBeforeNotice));
    const std::optional<Message> challenge = link.receive(std::max(soon, seconds_from_now(1)));
    if (!challenge || challenge->kind != Kind::challenge || challenge->body.size() != kChallengeBytes) {
      return kNoRinglet;
    }
    const Hello hello{make_challenge(), job, meeting_.rank, meeting_.size, star_.names[meeting_.rank]};
    link.send(key_.sign(Kind::hello, encode(hello), challenge->body));

    const std::optional<Message> answer = link.receive(std::max(deadline_, seconds_from_now(1)));
    if (!answer) return kNoRinglet;
    if (answer->kind == Kind::wrong_key) fail_on_key();
    const std::optional<std::string> text = key_.verify(*answer, challenge->body + hello.challenge);
    if (!text) fail_on_key();
    if (text->empty() || (answer->kind != Kind::welcome && answer->kind != Kind::refusal)) return kNoRinglet;
    if (answer->kind == Kind::refusal) {
      if (store_) return *text;  // the entry may be that of an earlier attempt
      fail<InputError>("rank 0 at {} turned this process away: {}", meeting_.endpoint.str(), *text);
    }
    link.trust();
    star_.links[0] = std::move(link);
    star_.names[0] = *text;
    return "";
  }

  [[noreturn]] void fail_on_key() const {
    fail<InputError>(
        "rank 0 at {} has another key than this process, which took its own from {}. Give every host the "
        "same "
        "RINGLET_KEY, or a copy of the file ~/.config/ringlet/key from rank 0's host",
        meeting_.endpoint.str(), key_.origin());
  }

  const Meeting& meeting_;
  Star& star_;
  Key key_;
  Deadline deadline_ = seconds_from_now(meeting_.timeout);
  std::optional<TorchStore> store_;
};

}  // namespace

Star meet(const Meeting& meeting) {
  Star star{std::vector<Link>(meeting.size), std::vector<std::string>(meeting.size)};
  star.names[meeting.rank] = fmt::format("rank {} (pid {} on {})", meeting.rank, getpid(), host_name());
  if (meeting.rank != 0) {
    Guest guest(meeting, star);
    guest.join();
    guest.wait_for_start();
  } else if (meeting.size > 1) {
    receive_ranks(meeting, star);
  } else if (!meeting.endpoint.host.empty()) {
    listen_at({meeting.endpoint.host});  // nobody comes, but the address must be this host's
  }
  if (star.address.empty()) star.address = "127.0.0.1";
  return star;
}

std::string host_name() {
  char name[256] = "";
  gethostname(name, sizeof(name) - 1);
  return name;
}

std::string list_ranks(const std::vector<int>& ranks) {
  constexpr size_t kMostListed = 16;
  std::string list = ranks.size() == 1 ? "rank " : "ranks ";
  for (size_t index = 0; index < ranks.size(); ++index) {
    if (index == kMostListed) return fmt::format("{} and {} more", list, ranks.size() - index);
    if (index > 0) list += index + 1 == ranks.size() ? " and " : ", ";
    list += std::to_string(ranks[index]);
  }
  return list;
}

}  // namespace ringlet::comm
