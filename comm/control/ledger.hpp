// Finds ranks that do not call the same collectives in the same order, without making any call wait.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

namespace ringlet::comm {

// What must be equal on all ranks of a collective call. It has no padding, since it is sent and hashed.
struct Call {
  // The first seven are ProcessGroup's, in its order.
  enum class Kind : int32_t {
    all_reduce,
    reduce,
    broadcast,
    all_gather,
    reduce_scatter,
    all_to_all,
    barrier,
    subgroup,
    gather_bytes,
    broadcast_bytes,
    end
  };
  Kind kind = Kind::barrier;
  int16_t dtype = 0, op = 0;
  int32_t root = 0;
  uint32_t group = 0;  // 0 is the world
  int64_t count = 0;

  bool operator==(const Call&) const = default;
  // For one from another process: throws a WireError unless `str` can describe it.
  void check() const;
  // Travels with the call's data, so that no rank takes the data of another call for it.
  uint32_t tag() const;
  // As in "all_reduce (sum) of 7850 f32".
  std::string str() const;
};

// Each rank passes its calls on to the next rank of their group, which compares them with its own.
class Ledger {
 public:
  explicit Ledger(int rank) : rank_(rank) {}

  void record(const Call& call, int previous, int next);
  // By rank, the calls that it has not been sent yet.
  std::map<int, std::string> take_unsent();
  // Throws a WireError unless `calls` are whole and valid.
  void receive(int from, const std::string& calls);
  // Describes the first difference, if there is one.
  std::optional<std::string> compare();

 private:
  struct Neighbour {
    std::string unsent, ours, theirs;  // calls, end to end
    int64_t agreed = 0;
  };

  int rank_;
  std::map<int, Neighbour> neighbours_;
};

}  // namespace ringlet::comm
