// A set of ranks that run collectives together.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include <ringlet/core/tensor.hpp>

namespace ringlet {

enum class ReduceOp { sum, max, min };

// Every rank of a group must call the same collectives, in the same order, on tensors of the same size.
// A collective follows the work queued before it, and work queued after it sees its result. Reductions take
// f32; the others take any type. All work on elements in memory order.
class ProcessGroup {
 public:
  virtual ~ProcessGroup() = default;

  int rank() const { return rank_; }
  int size() const { return size_; }

  void all_reduce(const Tensor& tensor, ReduceOp op = ReduceOp::sum);
  // Only `root`'s tensor changes.
  void reduce(const Tensor& tensor, int root, ReduceOp op = ReduceOp::sum);
  void broadcast(const Tensor& tensor, int root = 0);
  // `output` holds every rank's `input`, in rank order.
  void all_gather(const Tensor& input, const Tensor& output);
  // `output` is this rank's share of the reduced `input`.
  void reduce_scatter(const Tensor& input, const Tensor& output, ReduceOp op = ReduceOp::sum);
  // `input` has a share for each rank, and `output` gets the one that each rank had for this one.
  void all_to_all(const Tensor& input, const Tensor& output);
  // Blocks the host until every rank has called it.
  void barrier();

  // An all-reduce that may run beside later work. Leave `tensor` alone until `finish`.
  void start_all_reduce(const Tensor& tensor, ReduceOp op = ReduceOp::sum);
  // Work queued from now on sees the result of every collective started on this group.
  void finish();

  // The group of `ranks`, numbered in the order given; null on a rank outside it. Every rank must call it.
  std::shared_ptr<ProcessGroup> subgroup(const std::vector<int>& ranks);

  // Set during a step that is cut into shards. `all_reduce` then adds in the order of the ranks. Where a rank
  // runs several shards in turn, they are never all in flight, so no collective can join them.
  enum class Sharding { none, one_a_rank, in_turns };
  Sharding sharding = Sharding::none;
  // Throws an InputError in that case. Every collective does, but an op that skips its collective in a group
  // of one must call this itself.
  void require_whole_step(const char* op) const;

  // "nccl", "shm", "gloo", or "single" for a rank on its own.
  virtual const char* name() const = 0;
  // Whether its collectives are only queued on a stream, so that a graph can record them.
  virtual bool capturable() const = 0;
  // What this rank has sent so far, where the transport is Ringlet's own and so can count.
  virtual std::optional<int64_t> bytes_sent() const { return std::nullopt; }

 protected:
  // One call, with its arguments checked. In-place collectives have the same input and output.
  struct Collective {
    enum class Kind { all_reduce, reduce, broadcast, all_gather, reduce_scatter, all_to_all, barrier };
    Kind kind;
    Tensor input, output;  // undefined for a barrier
    ReduceOp op = ReduceOp::sum;
    int root = 0;
  };

  ProcessGroup(int rank, int size) : rank_(rank), size_(size) {}

  void set_rank(int rank) { rank_ = rank; }

  // Runs or queues a collective, behind what the compute stream holds. Never called in a group of one.
  virtual void start(const Collective& collective) = 0;
  // Makes the compute stream wait for what `start` queued.
  virtual void join() {}
  // `ranks` is valid. Every rank calls it, also in a group of one.
  virtual std::shared_ptr<ProcessGroup> split(const std::vector<int>& ranks) = 0;

 private:
  void submit(const Collective& collective);

  int rank_;
  int size_;
  std::vector<Collective> in_flight_;  // keeps their memory from being reused
};

}  // namespace ringlet
