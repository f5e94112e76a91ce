#include <ringlet/comm/control/reception.hpp>

#include <algorithm>
#include <map>
#include <set>

#include <ringlet/comm/control/key.hpp>
#include <ringlet/comm/control/torch_store.hpp>

namespace ringlet::comm {
namespace {

using Kind = Message::Kind;

constexpr size_t kMostStrangers = 64, kMostNotices = 4;

// Whoever connects is a stranger until it has answered its challenge, and nothing that a stranger does ends
// or delays the wait.
struct Stranger {
  Link link;
  std::string address, challenge;
};

class Reception {
 public:
  Reception(const Meeting& meeting, Star& star) : meeting_(meeting), star_(star), job_(meeting.job) {
    Endpoint endpoint = meeting.endpoint;
    if (!endpoint.host.empty()) key_ = Key::of_user();
    if (meeting.behind_torch_store) endpoint.port = 0;
    listeners_ = listen_at(endpoint);
    if (!meeting.behind_torch_store) return;
    // The store outlives restarts, and anyone can write to it. A rank that read another entry is not let in.
    const std::string entry = encode(StoreEntry{own_port(listeners_[0]), make_challenge()});
    job_ += entry;
    TorchStore store(meeting.endpoint, deadline_);
    store.set(kStoreKey, entry);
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
    std::vector<pollfd> sockets;
    sockets.reserve(listeners_.size() + strangers_.size() + star_.links.size());
    for (const Descriptor& listener : listeners_) sockets.push_back({listener.number(), POLLIN, 0});
    for (const Stranger& stranger : strangers_) sockets.push_back(stranger.link.interest());
    for (const Link& link : star_.links) sockets.push_back(link.interest());
    poll(sockets.data(), sockets.size(), 100);

    for (int rank = 1; rank < meeting_.size; ++rank) {
      if (star_.names[rank].empty()) continue;
      star_.links[rank].pump();
      if (!star_.links[rank].open()) call_off(star_.names[rank] + " died before all ranks had joined");
    }
    for (Stranger& stranger : strangers_) listen_to(stranger);
    std::erase_if(strangers_, [](const Stranger& stranger) { return !stranger.link.open(); });
    for (const Descriptor& listener : listeners_) {
      if (Descriptor socket = accept_from(listener)) challenge(std::move(socket));
    }
  }

  void challenge(Descriptor socket) {
    if (strangers_.size() >= kMostStrangers + meeting_.size) make_room();
    std::string address = peer_address(socket);
    strangers_.push_back({Link(std::move(socket)), std::move(address), make_challenge()});
    strangers_.back().link.send({Kind::challenge, strangers_.back().challenge});
  }

  // The oldest from the busiest address goes, so that a flood from one host pushes out no rank of another.
  void make_room() {
    std::map<std::string, int> counts;
    for (const Stranger& stranger : strangers_) ++counts[stranger.address];
    strangers_.erase(
        std::ranges::max_element(strangers_, {}, [&](const Stranger& each) { return counts[each.address]; }));
  }

  // A stranger has one say, and then is a member or is gone.
  void listen_to(Stranger& stranger) {
    try {
      stranger.link.pump();
      const std::optional<Message> message = stranger.link.take();
      if (!message) return;
      if (message->kind == Kind::hello) greet(stranger, *message);
    } catch (const WireError&) {  // NOLINT(bugprone-empty-catch): scanners are not worth a word
    }
    stranger.link = {};
  }

  void greet(Stranger& stranger, const Message& message) {
    const std::optional<std::string> text = key_.verify(message, stranger.challenge);
    if (!text) {
      stranger.link.send({Kind::wrong_key});
      return note_refusal(
          fmt::format("it came from {} with another key than that of {}", stranger.address, key_.origin()));
    }
    const Hello hello = parse_hello(*text);
    const std::string challenges = stranger.challenge + hello.challenge;
    if (const std::string objection = objection_to(hello); !objection.empty()) {
      stranger.link.send(key_.sign(Kind::refusal, objection, challenges));
      return note_refusal(objection);
    }
    stranger.link.trust();
    stranger.link.send(key_.sign(Kind::welcome, star_.names[0], challenges));
    star_.links[hello.rank] = std::move(stranger.link);
    star_.names[hello.rank] = hello.name;
  }

  std::string objection_to(const Hello& hello) const {
    if (hello.job != job_) return "it belongs to another job (--job-id)";
    if (hello.size != meeting_.size) {
      return fmt::format("rank {} has a world size of {}, but rank 0 has {}", hello.rank, hello.size,
                         meeting_.size);
    }
    return star_.names[hello.rank].empty() ? "" : star_.names[hello.rank] + " has already joined";
  }

  void note_refusal(const std::string& objection) {
    if (noticed_.size() < kMostNotices && noticed_.insert(objection).second) {
      meeting_.notify("turned a process away: " + objection);
    }
    last_refusal_ = "; a process was turned away: " + objection;
  }

  void tell_members(const Message& message) {
    for (Link& link : star_.links) {
      if (link.open()) link.send(message);
    }
  }

  [[noreturn]] void call_off(const std::string& reason) {
    tell_members({Kind::failure, encode(Failure{1, reason})});
    fail<RankLost>("{}", reason);
  }

  const Meeting& meeting_;
  Star& star_;
  Key key_;
  std::string job_, last_refusal_;
  std::set<std::string> noticed_;
  Deadline deadline_ = seconds_from_now(meeting_.timeout);
  std::vector<Descriptor> listeners_;
  std::vector<Stranger> strangers_;
};

}  // namespace

void receive_ranks(const Meeting& meeting, Star& star) { Reception(meeting, star).wait_for_all(); }

}  // namespace ringlet::comm
