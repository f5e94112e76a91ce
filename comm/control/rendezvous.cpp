#include <ringlet/comm/control/rendezvous.hpp>

#include <unistd.h>

#include <algorithm>
#include <deque>
#include <thread>

#include <ringlet/comm/control/bytes.hpp>
#include <ringlet/comm/control/torch_store.hpp>
#include <ringlet/core/error.hpp>

namespace ringlet::comm {
namespace {

using Kind = Message::Kind;

constexpr double kSecondsBeforeNotice = 10;
constexpr size_t kMostStrangers = 64;
constexpr const char* kStoreKey = "/ringlet/rank0";

std::string own_name(int rank) { return fmt::format("rank {} (pid {} on {})", rank, getpid(), host_name()); }

// Rank 0's side. Whoever connects is a stranger until it has said a fitting hello, and nothing that a
// stranger does ends or delays the wait.
class Reception {
 public:
  Reception(const Meeting& meeting, Star& star) : meeting_(meeting), star_(star), job_(meeting.job) {
    Endpoint endpoint = meeting.endpoint;
    if (meeting.behind_torch_store) endpoint.port = 0;
    listener_ = listen_at(endpoint);
    if (!meeting.behind_torch_store) return;
    // The store outlives restarts, so a rank may read an old entry. A fresh job name keeps it from joining.
    job_ += own_name(0) + std::to_string(Clock::now().time_since_epoch().count());
    TorchStore store(meeting.endpoint, deadline_);
    store.set(kStoreKey, pack({bytes_of(own_port(listener_)), job_}));
    store.get(kStoreKey);  // the answer shows that the entry has arrived
  }

  void wait_for_all() {
    Deadline notice = seconds_from_now(kSecondsBeforeNotice);
    while (!missing().empty()) {
      if (Clock::now() >= deadline_) {
        call_off(fmt::format("{} did not join at {} within {} s (--timeout){}", list_ranks(missing()),
                             meeting_.endpoint.str(), meeting_.timeout, last_refusal_));
      }
      if (Clock::now() >= notice) {
        meeting_.notify(fmt::format("waiting at {} for {}", meeting_.endpoint.str(), list_ranks(missing())));
        notice = Deadline::max();
      }
      serve();
    }
    for (const Link& link : star_.links) {
      if (link.open() && star_.address.empty()) star_.address = outward_address(link.socket());
    }
    tell_members({Kind::start, star_.address});
  }

 private:
  std::vector<int> missing() const {
    std::vector<int> ranks;
    for (int rank = 1; rank < meeting_.size; ++rank) {
      if (star_.names[rank].empty()) ranks.push_back(rank);
    }
    return ranks;
  }

  void serve() {
    std::vector<pollfd> sockets = {{listener_.number(), POLLIN, 0}};
    for (const Link& link : strangers_) sockets.push_back(link.interest());
    for (const Link& link : star_.links) sockets.push_back(link.interest());
    poll(sockets.data(), sockets.size(), 100);

    for (int rank = 1; rank < meeting_.size; ++rank) {
      if (star_.names[rank].empty()) continue;
      star_.links[rank].pump();
      if (!star_.links[rank].open()) call_off(star_.names[rank] + " died before all ranks had joined");
    }
    if (Descriptor socket = accept_from(listener_)) strangers_.emplace_back(std::move(socket));
    for (Link& stranger : strangers_) {
      stranger.pump();
      if (const std::optional<Message> message = stranger.take()) {
        greet(std::exchange(stranger, {}), *message);
      }
    }
    std::erase_if(strangers_, [](const Link& link) { return !link.open(); });
    if (strangers_.size() > kMostStrangers + meeting_.size) strangers_.pop_front();
  }

  void greet(Link link, const Message& hello) {
    const std::vector<std::string> fields = unpack(hello.body);
    if (hello.kind != Kind::hello || fields.size() != 3 || fields[2].empty()) return;
    const std::string objection = objection_to(fields[0], from_bytes<int>(fields[1]), hello.from);
    if (!objection.empty()) {
      link.send({Kind::refusal, objection});
      if (last_refusal_.empty()) meeting_.notify(fmt::format("turned a process away: {}", objection));
      last_refusal_ = "; a process was turned away: " + objection;
      return;
    }
    link.trust();
    link.send({Kind::welcome, star_.names[0]});
    star_.links[hello.from] = std::move(link);
    star_.names[hello.from] = fields[2];
  }

  std::string objection_to(const std::string& job, int size, int rank) const {
    if (job != job_) return "it belongs to another job (--job-id)";
    if (size != meeting_.size) {
      return fmt::format("rank {} has a world size of {}, but rank 0 has {}", rank, size, meeting_.size);
    }
    if (rank < 0 || rank >= size) return fmt::format("a world of {} has no rank {}", size, rank);
    if (!star_.names[rank].empty()) return star_.names[rank] + " has already joined";
    return "";
  }

  void tell_members(const Message& message) {
    for (Link& link : star_.links) {
      if (link.open()) link.send(message);
    }
  }

  [[noreturn]] void call_off(const std::string& reason) {
    tell_members({Kind::failure, reason});
    fail("{}", reason);
  }

  const Meeting& meeting_;
  Star& star_;
  std::string job_, last_refusal_;
  Deadline deadline_ = seconds_from_now(meeting_.timeout);
  Descriptor listener_;
  std::deque<Link> strangers_;
};

// One attempt by another rank to be let in. Returns why it failed, or "".
std::string knock(const Meeting& meeting, TorchStore* store, Deadline deadline, Star& star) {
  Endpoint endpoint = meeting.endpoint;
  std::string job = meeting.job, cause;
  if (store != nullptr) {
    const std::vector<std::string> entry = unpack(store->get(kStoreKey));
    if (entry.size() != 2) return "it has not started";
    endpoint.port = from_bytes<int>(entry[0]);
    job = entry[1];
  }
  Link link(try_connect(endpoint, deadline, cause));
  if (!link.open()) return cause;

  link.send({Kind::hello, pack({job, bytes_of(meeting.size), own_name(meeting.rank)}), meeting.rank});
  const std::optional<Message> answer = link.receive(std::max(deadline, seconds_from_now(1)));
  if (!answer) return "what listens there does not answer as Ringlet does";
  if (answer->kind != Kind::welcome) {
    if (store != nullptr) return answer->body;
    fail<InputError>("rank 0 at {} turned this process away: {}", endpoint.str(), answer->body);
  }
  link.trust();
  star.links[0] = std::move(link);
  star.names[0] = answer->body;
  return "";
}

void join(const Meeting& meeting, Star& star) {
  const Deadline deadline = seconds_from_now(meeting.timeout);
  Deadline notice = seconds_from_now(kSecondsBeforeNotice);
  std::optional<TorchStore> store;
  if (meeting.behind_torch_store) store.emplace(meeting.endpoint, deadline);

  // Ranks of one host start within a millisecond of each other, and those of a cluster within minutes.
  using std::chrono::microseconds;
  for (microseconds pause(100);; pause = std::min(pause * 5 / 4, microseconds(200'000))) {
    const std::string cause = knock(meeting, store ? &*store : nullptr, deadline, star);
    if (cause.empty()) break;
    if (Clock::now() >= deadline) {
      fail("cannot reach rank 0 at {} within {} s (--timeout): {}", meeting.endpoint.str(), meeting.timeout,
           cause);
    }
    if (Clock::now() >= notice) {
      meeting.notify(fmt::format("waiting for rank 0 at {}: {}", meeting.endpoint.str(), cause));
      notice = Deadline::max();
    }
    std::this_thread::sleep_for(pause);
  }

  // Rank 0 began its own wait earlier, and knows who is missing: leave it the time to say so.
  Link& link = star.links[0];
  const std::optional<Message> start = link.receive(seconds_from_now(meeting.timeout + 1));
  if (!start) fail("{} {} before all ranks had joined", star.names[0], link.open() ? "froze" : "died");
  if (start->kind != Kind::start) fail("{}", start->body);
  // A rank that reached rank 0 over loopback is on its host.
  star.address = outward_address(link.socket());
  if (star.address.empty()) star.address = start->body;
}

}  // namespace

Star meet(const Meeting& meeting) {
  Star star{std::vector<Link>(meeting.size), std::vector<std::string>(meeting.size)};
  star.names[meeting.rank] = own_name(meeting.rank);
  if (meeting.rank != 0) {
    join(meeting, star);
  } else if (meeting.size > 1) {
    Reception(meeting, star).wait_for_all();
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
