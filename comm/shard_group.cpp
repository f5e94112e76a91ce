#include <ringlet/comm/shard_group.hpp>

#include <algorithm>
#include <string_view>
#include <utility>

#include <ringlet/comm/pieces.hpp>
#include <ringlet/core/backend.hpp>
#include <ringlet/core/error.hpp>
#include <ringlet/core/tensor_state.hpp>

namespace ringlet {
namespace {

// Shared memory has no latency to spread, so there a block is as small as keeps its terms in the cache.
constexpr int64_t kCachedPiece = 32768;

Tensor stretch(const Tensor& floats, int64_t begin, int64_t end) { return floats.view(begin, {end - begin}); }

void add(const Tensor& a, const Tensor& b, const Tensor& sum) {
  backend().map(
      Map::over_row(sum.count(), sum.data(), Formula::add, Strided::row(a.data()), Strided::row(b.data())));
}

}  // namespace

ShardGroup::ShardGroup(ProcessGroup& ranks, int shards, std::vector<Tensor> scattered)
    : ProcessGroup(ranks.rank(), shards > 0 ? shards : ranks.size()),
      ranks_(ranks),
      is_ordered_(shards > 0),
      scattered_(std::move(scattered)) {
  if (size() < ranks.size()) fail("{} shards are too few for {} ranks", size(), ranks.size());
}

void ShardGroup::begin_turn(int turn) {
  turn_ = turn;
  next_total_ = 0;
  set_rank(turn * ranks_.size() + ranks_.rank());
  if (is_ordered_) sharding = ranks_.sharding = turns() > 1 ? Sharding::in_turns : Sharding::one_a_rank;
}

void ShardGroup::end_turns() {
  begin_turn(0);
  totals_.clear();
  sharding = ranks_.sharding = Sharding::none;
}

void ShardGroup::start(const Collective& collective) {
  // What the step itself may not do, this group must.
  const Sharding of_step = std::exchange(ranks_.sharding, Sharding::none);
  pass_on(collective);
  ranks_.sharding = of_step;
}

void ShardGroup::pass_on(const Collective& collective) {
  const auto& [kind, input, output, op, root] = collective;
  if (kind == Collective::Kind::all_gather) return ranks_.all_gather(input, output);
  if (kind != Collective::Kind::all_reduce) fail("a group of shards can only all-reduce and all-gather");
  if (op != ReduceOp::sum) return ranks_.all_reduce(output, op);
  sum_bucket(output.detach());
}

std::shared_ptr<ProcessGroup> ShardGroup::split(const std::vector<int>& /*ranks*/) {
  fail("a group of shards has no subgroups");
}

// What lies between the scattered parameters' pieces is summed for all: small tensors, and the header.
void ShardGroup::sum_bucket(const Tensor& bucket) {
  int64_t done = 0;
  for (const Tensor& parameter : scattered_) {
    const Tensor& gradient = parameter.state().grad;
    const int64_t count = piece_of(parameter.count(), ranks_.size()) * ranks_.size();
    if (count == 0 || !gradient.defined() || gradient.state().storage != bucket.state().storage) continue;
    const int64_t begin = gradient.data() - bucket.data();
    if (begin < done || begin >= bucket.count()) continue;
    sum_for_all(stretch(bucket, done, begin));
    done = begin + count;
    sum_own_piece(stretch(bucket, begin, done));
  }
  sum_for_all(stretch(bucket, done, bucket.count()));
}

void ShardGroup::sum_for_all(const Tensor& floats) {
  const int64_t count = floats.count();
  const int ranks = ranks_.size();
  if (count == 0) return;
  if (!is_ordered_) return ranks_.all_reduce(floats);
  if (ranks == 1) return add_in_order(floats, floats);

  const int64_t divided = piece_of(count, ranks) * ranks;
  const bool stays_in_cache = backend().device() == Device::cpu && name() == std::string_view("shm");
  const int64_t most = stays_in_cache ? kCachedPiece * ranks : divided;
  for (int64_t begin = 0; begin < divided; begin += most) {
    const Tensor block = stretch(floats, begin, std::min(begin + most, divided));
    sum_own_piece(block);
    if (is_last_turn()) ranks_.all_gather(own_piece(block), block);
  }
  if (divided == count) return;
  const Tensor rest = stretch(floats, divided, count), terms = Tensor::empty({ranks * rest.count()});
  ranks_.all_gather(rest, terms);
  add_in_order(terms, rest);
}

void ShardGroup::sum_own_piece(const Tensor& floats) {
  if (!is_ordered_) return ranks_.reduce_scatter(floats, own_piece(floats));
  const Tensor terms = Tensor::empty(floats.shape());
  ranks_.all_to_all(floats, terms);
  add_in_order(terms, own_piece(floats));
}

// `terms` has one from each rank.
void ShardGroup::add_in_order(const Tensor& terms, const Tensor& result) {
  const int64_t count = result.count();
  const auto term = [&](int rank) { return terms.view(rank * count, {count}); };
  const int shards = std::min(ranks_.size(), size() - turn_ * ranks_.size());
  if (turn_ == 0 && !is_last_turn()) totals_.push_back(Tensor::empty({count}));
  if (turn_ > 0 && (next_total_ == totals_.size() || totals_[next_total_].count() != count)) {
    fail("a parameter has thawed between two shards of one step");
  }
  const Tensor total = turns() > 1 ? totals_[next_total_++] : result;

  const Tensor& destination = is_last_turn() ? result : total;
  Tensor so_far = turn_ == 0 ? term(0) : total;
  for (int rank = turn_ == 0 ? 1 : 0; rank < shards; ++rank) {
    add(so_far, term(rank), destination);
    so_far = destination;
  }
  if (!so_far.is(destination)) destination.copy_from(so_far);
}

Tensor ShardGroup::own_piece(const Tensor& floats) const {
  const int64_t each = floats.count() / ranks_.size();
  return floats.view(ranks_.rank() * each, {each});
}

}  // namespace ringlet
