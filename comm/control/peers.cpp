#include <ringlet/comm/control/peers.hpp>

#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>

#include <ringlet/comm/control/bytes.hpp>
#include <ringlet/core/error.hpp>
#include <ringlet/core/waiting.hpp>

namespace ringlet::comm {
namespace {

using Kind = Message::Kind;
using namespace std::chrono_literals;

constexpr auto kTick = 100ms;
// After another rank's failure, the time in which this one may reach the same error, or complete a save.
constexpr auto kGrace = 200ms;
constexpr auto kGraceForLongWork = 1500ms;

}  // namespace

Peers::Peers(const Meeting& meeting, std::function<void(const Failure&)> report)
    : rank_(meeting.rank),
      report_(std::move(report)),
      bell_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)),
      star_(meet(meeting)),
      watchdog_(star_.names, meeting.timeout),
      ledger_(rank_),
      thread_([this] { watch(); }) {}

Peers::~Peers() {
  {
    const std::lock_guard lock(mutex_);
    outbox_.push_back({Kind::goodbye, "", rank_, 0});
  }
  wake();
  thread_.join();
}

void Peers::send(int to, std::string bytes) {
  {
    const std::lock_guard lock(mutex_);
    outbox_.push_back({Kind::mail, std::move(bytes), rank_, to});
  }
  wake();
}

std::string Peers::receive(int from) {
  const std::lock_guard lock(mutex_);
  std::deque<std::string>& inbox = inboxes_[from];
  changed_.wait(mutex_, [&] { return !inbox.empty(); });
  std::string bytes = std::move(inbox.front());
  inbox.pop_front();
  return bytes;
}

void Peers::record(const Call& call, int previous, int next) {
  const std::lock_guard lock(mutex_);
  ledger_.record(call, previous, next);
  last_call_ = call;
}

void Peers::take_time(const std::function<void()>& work) {
  ++long_works_;
  try {
    work();
  } catch (...) {
    --long_works_;
    throw;
  }
  --long_works_;
}

void Peers::set_probe(const void* owner, Probe probe) {
  const std::lock_guard lock(mutex_);
  probes_.erase(owner);
  if (probe) probes_.emplace(owner, std::move(probe));
}

void Peers::abort(int status, const std::string& text) {
  {
    const std::lock_guard lock(mutex_);
    own_failure_ = {status, text, true};
  }
  changed_.notify_all();
  wake();
  for (;;) pause();
}

void Peers::wake() const { eventfd_write(bell_.number(), 1); }

void Peers::watch() {
  std::unique_lock lock(mutex_);
  std::vector<pollfd> sockets;
  for (Clock::time_point last_tick = Clock::now(); !has_left();) {
    sockets.assign({{bell_.number(), POLLIN, 0}});
    for (const Link& link : star_.links) {
      if (link.open()) sockets.push_back(link.interest());
    }
    lock.unlock();
    const auto until_tick = std::chrono::ceil<std::chrono::milliseconds>(last_tick + kTick - Clock::now());
    poll(sockets.data(), sockets.size(), static_cast<int>(std::max(until_tick, 0ms).count()));
    eventfd_t rings = 0;
    eventfd_read(bell_.number(), &rings);
    lock.lock();

    if (own_failure_) end({own_failure_->status, star_.names[rank_] + " failed: " + own_failure_->text});
    read_links();
    // Time is counted in ticks of a clock that stops with the job, so no rank is blamed for a suspension.
    const Clock::duration passed = Clock::now() - last_tick;
    if (passed >= kTick) {
      last_tick += passed;
      tick(std::chrono::duration<double>(passed).count());
    }
    // The ledger goes out once a tick, and ahead of any mail.
    if (passed >= kTick || !outbox_.empty()) send_queued();
    if (const std::optional<std::string> difference = ledger_.compare()) end({1, *difference});
  }
}

void Peers::read_links() {
  for (int rank = 0; rank < size(); ++rank) {
    Link& link = star_.links[rank];
    if (!link.socket()) continue;
    if (link.pump()) watchdog_.heard(rank);
    try {
      while (std::optional<Message> message = link.take()) {
        check_route(*message, rank, rank_, size());
        route(std::move(*message));
      }
    } catch (const WireError& error) {
      end({1, fmt::format("{} sent a bad message: {}", star_.names[rank], error.what())});
    }
    if (link.open()) continue;
    if (!dismissed_) end({.status = 1, .text = watchdog_.describe_death(rank), .is_loss = true});
    watchdog_.forget(rank);
  }
}

void Peers::send_queued() {
  for (auto& [rank, calls] : ledger_.take_unsent()) route({Kind::calls, std::move(calls), rank_, rank});
  for (Message& message : std::exchange(outbox_, {})) route(std::move(message));
}

void Peers::tick(double seconds) {
  const std::optional<Clock::time_point> wait = Waiting::since();
  waited_ = !wait ? 0 : seconds + (wait == seen_wait_ ? waited_ : 0);
  seen_wait_ = wait;

  const Heartbeat heartbeat{step_, waited_, long_works_, last_call_};
  watchdog_.heard(rank_);
  watchdog_.update(rank_, heartbeat);
  tell_links({Kind::heartbeat, bytes_of(heartbeat), rank_});

  if (size() > 1) {
    std::optional<std::string> frozen = watchdog_.find_silent(seconds);
    if (!frozen && rank_ == 0) frozen = watchdog_.find_stuck();
    if (frozen) end({.status = 1, .text = *frozen, .is_loss = true});
  }
  for (const auto& [owner, probe] : probes_) {
    if (const std::string problem = probe(); !problem.empty()) {
      end({.status = 1, .text = star_.names[rank_] + ": " + problem, .is_loss = true});
    }
  }
}

void Peers::route(Message message) {
  if (message.to == rank_) return handle(std::move(message));
  star_.links.at(rank_ == 0 ? message.to : 0).send(message);
}

void Peers::handle(Message message) {
  switch (message.kind) {
    case Kind::mail:
      inboxes_[message.from].push_back(std::move(message.body));
      changed_.notify_all();
      break;
    case Kind::calls:
      ledger_.receive(message.from, message.body);
      break;
    case Kind::heartbeat:
      watchdog_.update(message.from, parse_heartbeat(message.body));
      break;
    case Kind::failure:
      end(parse_failure(message.body));
    case Kind::goodbye:
      // Rank 0 answers when it has every rank's. From then on, a link that closes is no death.
      goodbyes_.insert(message.from);
      dismissed_ = rank_ != 0 || std::ssize(goodbyes_) == size();
      if (rank_ == 0 && dismissed_) tell_links({Kind::goodbye});
      break;
    default:
      break;
  }
}

void Peers::tell_links(const Message& message) {
  for (int rank = 0; rank < size(); ++rank) {
    if (star_.links[rank].open()) star_.links[rank].send({message.kind, message.body, rank_, rank});
  }
}

// Rank 0 leaves last.
bool Peers::has_left() const {
  return dismissed_ && (rank_ != 0 || std::ranges::none_of(star_.links, &Link::open));
}

// Passes the news on, and exits after the grace period. An error of this rank's own says more than the news.
void Peers::end(const Failure& failure) {
  const Clock::time_point start = Clock::now();
  tell_links({Kind::failure, encode(failure)});
  for (Link& link : star_.links) link.flush(start + kGrace);

  while (!own_failure_ && Clock::now() - start < (long_works_ > 0 ? kGraceForLongWork : kGrace)) {
    changed_.wait_for(mutex_, 20ms);
  }
  const Failure& last = own_failure_ ? *own_failure_ : failure;
  report_(last);
  _exit(last.status);  // destructors could wait for ranks that are gone
}

void fail_unless_explained(const std::string& symptom) {
  std::this_thread::sleep_for(3s);
  fail("{}", symptom);
}

}  // namespace ringlet::comm
