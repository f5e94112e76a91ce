// Two other ways to sum the reducer's buckets. The reducer takes this for its group, and knows of neither.
//
// With shards, the members of this group are not the ranks but the shards of a step. The ranks take them in
// turns: in turn t, rank r is shard t · ranks + r. Each rank collects one piece of a bucket from all, and
// adds them in the order of the shards, ((g0 + g1) + g2) + …, so no sum depends on where its terms were
// computed.
//
// With `scattered` parameters, a rank gets only its own piece of each one's sum, for a sharded optimizer.
#pragma once

#include <vector>

#include <ringlet/core/process_group.hpp>

namespace ringlet {

class ShardGroup final : public ProcessGroup {
 public:
  // With 0 `shards` the members are the ranks, and the transport chooses the order of a sum.
  ShardGroup(ProcessGroup& ranks, int shards, std::vector<Tensor> scattered);

  int turns() const { return (size() + ranks_.size() - 1) / ranks_.size(); }
  // Every rank sums once in every turn, even one that has no shard left. The last turn leaves the result.
  void begin_turn(int turn);
  void end_turns();

  const char* name() const override { return ranks_.name(); }
  bool capturable() const override { return ranks_.capturable(); }

 private:
  void start(const Collective& collective) override;
  std::shared_ptr<ProcessGroup> split(const std::vector<int>& ranks) override;

  void pass_on(const Collective& collective);
  void sum_bucket(const Tensor& bucket);
  void sum_for_all(const Tensor& floats);
  void sum_own_piece(const Tensor& floats);
  void add_in_order(const Tensor& terms, const Tensor& result);
  Tensor own_piece(const Tensor& floats) const;
  bool is_last_turn() const { return turn_ + 1 == turns(); }

  ProcessGroup& ranks_;
  bool is_ordered_;
  std::vector<Tensor> scattered_;
  int turn_ = 0;
  std::vector<Tensor> totals_;  // of the turns so far, in the order in which a turn comes to them
  size_t next_total_ = 0;
};

}  // namespace ringlet
