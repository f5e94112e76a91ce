// Where the ranks of a communicator meet: shared memory with a seat for each, through which collectives pass
// in rounds. As with the real NCCL, nothing here notices a dead peer.
#pragma once

#include <nccl.h>

#include <cstddef>
#include <cstdint>
#include <string>

namespace ringlet::doubles {

// What all ranks have to agree on.
struct Call {
  enum class Kind { all_reduce, reduce, reduce_scatter, broadcast, all_gather, all_to_all };

  Kind kind;
  size_t count;
  ncclDataType_t type;
  ncclRedOp_t op = ncclSum;
  int root = 0;
  bool captured = false;

  bool operator==(const Call&) const = default;
  size_t bytes() const;
  // Whether the input, or the output, has `count` elements for each rank.
  bool scatters() const { return kind == Kind::reduce_scatter || kind == Kind::all_to_all; }
  bool gathers() const { return kind == Kind::all_gather || kind == Kind::all_to_all; }
  std::string describe() const;
};

class Room {
 public:
  static constexpr int kSeats = 32;

  // The room lasts as long as the process that made its id.
  static ncclUniqueId make_id();

  // Waits for all ranks. Throws if two of them have one GPU of one host.
  Room(const ncclUniqueId& id, int rank, int size, const std::string& host, int gpu);
  ~Room();
  Room(const Room&) = delete;
  Room& operator=(const Room&) = delete;

  int rank() const { return rank_; }
  int size() const { return size_; }

  // Goes on with the collective as far as it can without waiting. Returns whether it is complete.
  bool attempt(const Call& call, const std::byte* input, std::byte* output);
  // Whether a peer has begun a round that this rank has not. Any thread may ask.
  bool is_awaited() const;
  // Waits until the other ranks of this host leave too, as ncclCommDestroy does.
  void leave();

 private:
  struct Seat;

  void check_seats() const;
  void post(const Call& call, const std::byte* input, size_t piece);
  void collect(const Call& call, std::byte* output, size_t piece) const;

  Seat* seats_;
  int rank_, size_;
  uint64_t round_ = 0;
  size_t offset_ = 0;  // within the collective under way
};

}  // namespace ringlet::doubles
