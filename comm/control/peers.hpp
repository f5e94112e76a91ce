// A rank's line to the others, and the thread that watches it.
//
// The thread carries small messages, by way of rank 0, and sends heartbeats. When a rank fails, dies, freezes
// or calls the wrong collective, it ends this process. So no collective needs a way out of its own: the main
// thread may be blocked anywhere, even inside NCCL.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <thread>

#include <ringlet/comm/control/rendezvous.hpp>
#include <ringlet/comm/control/watchdog.hpp>

namespace ringlet::comm {

class Peers {
 public:
  // Says what is wrong, or "". The watching thread calls it ten times a second.
  using Probe = std::function<std::string()>;

  // Meets the other ranks. `report` is called at most once, just before the process exits.
  Peers(const Meeting& meeting, std::function<void(const Failure&)> report);
  // Waits until every rank has come this far.
  ~Peers();
  Peers(const Peers&) = delete;
  Peers& operator=(const Peers&) = delete;

  int rank() const { return rank_; }
  int size() const { return static_cast<int>(star_.links.size()); }
  const std::string& address() const { return star_.address; }

  // Messages from one rank to another arrive in order.
  void send(int to, std::string bytes);
  std::string receive(int from);
  // Enters a collective in the ledger, with this rank's neighbours in its group.
  void record(const Call& call, int previous, int next);

  void note_step(int64_t step) { step_.store(step, std::memory_order_relaxed); }
  // While `work` runs, nobody's wait counts toward the timeout.
  void take_time(const std::function<void()>& work);
  // A null probe removes the owner's.
  void set_probe(const void* owner, Probe probe);

  // Ends every rank.
  [[noreturn]] void abort(int status, const std::string& text);

 private:
  void watch();
  void wake() const;
  void read_links();
  void send_queued();
  void tick(double seconds);
  void route(Message message);
  void handle(Message message);
  void tell_links(const Message& message);
  bool has_left() const;
  [[noreturn]] void end(const Failure& failure);

  const int rank_;
  const std::function<void(const Failure&)> report_;
  std::atomic<int64_t> step_ = -1;
  std::atomic<int> long_works_ = 0;  // calls of `take_time` in progress
  Descriptor bell_;                  // wakes the watching thread

  // The watching thread's own.
  Star star_;
  Watchdog watchdog_;
  std::optional<Clock::time_point> seen_wait_;  // when the wait began that the last tick saw
  double waited_ = 0;
  std::set<int> goodbyes_;
  bool dismissed_ = false;  // every rank has said goodbye

  // The watching thread holds the mutex except while it sleeps.
  std::mutex mutex_;
  std::condition_variable_any changed_;
  Ledger ledger_;
  Call last_call_;
  std::vector<Message> outbox_;
  std::map<int, std::deque<std::string>> inboxes_;
  std::map<const void*, Probe> probes_;
  std::optional<Failure> own_failure_;

  std::thread thread_;
};

// For an error that is usually the echo of another rank's failure: leaves the watching thread time to name
// the real cause, and throws only if it has not.
[[noreturn]] void fail_unless_explained(const std::string& symptom);

}  // namespace ringlet::comm
