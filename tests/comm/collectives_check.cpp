// Runs seeded random collectives on the world and on overlapping subgroups, and checks every element.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include <ringlet/core/error.hpp>
#include <ringlet/core/ops.hpp>
#include <ringlet/train/launch.hpp>

namespace ringlet {
namespace {

using Values = std::vector<float>;

void expect(bool holds, const std::string& what) {
  if (!holds) fail("wrong result: {}", what);
}

// Whole numbers, whose sums are exact in any order. The period divides no size of a buffer.
Values input_of(int rank, int64_t count) {
  Values values(count);
  for (int64_t i = 0; i < count; ++i) {
    values[i] = static_cast<float>((i * (2 * rank + 1) + 31 * rank) % 1009 - 500);
  }
  return values;
}

Values reduced(int ranks, int64_t count, ReduceOp op) {
  Values result = input_of(0, count);
  for (int rank = 1; rank < ranks; ++rank) {
    std::ranges::transform(result, input_of(rank, count), result.begin(), [op](float a, float b) {
      return op == ReduceOp::sum ? a + b : op == ReduceOp::max ? std::max(a, b) : std::min(a, b);
    });
  }
  return result;
}

template <class T>
void check_moves(ProcessGroup& group, int64_t count, int root) {
  const auto share_of = [count](int rank) {
    std::vector<T> values;
    for (const float value : input_of(rank, count)) values.push_back(static_cast<T>(static_cast<int>(value)));
    return values;
  };
  const Tensor own = Tensor::from(share_of(group.rank()), {count});
  const Tensor all = Tensor::empty({group.size(), count}, own.dtype());
  group.all_gather(own, all);
  group.broadcast(own, root);
  expect(own.values<T>() == share_of(root), fmt::format("broadcast of {}", count));
  for (int rank = 0; rank < group.size(); ++rank) {
    expect(all.view(rank * count, {count}).values<T>() == share_of(rank),
           fmt::format("all_gather of {}", count));
  }
}

void check_reductions(ProcessGroup& group, int64_t count, int root, ReduceOp op) {
  const Values own = input_of(group.rank(), count), total = reduced(group.size(), count, op);
  const Tensor everywhere = Tensor::from(own, {count}), on_root = Tensor::from(own, {count});
  group.all_reduce(everywhere, op);
  group.reduce(on_root, root, op);
  expect(everywhere.values() == total, fmt::format("all_reduce of {}", count));
  expect(on_root.values() == (group.rank() == root ? total : own), fmt::format("reduce of {}", count));

  const int64_t whole = count * group.size();
  const Tensor input = Tensor::from(input_of(group.rank(), whole), {whole}), share = Tensor::empty({count});
  group.reduce_scatter(input, share, op);
  const Values all = reduced(group.size(), whole, op);
  const auto first = all.begin() + group.rank() * count;
  expect(share.values() == Values(first, first + count), fmt::format("reduce_scatter of {}", count));
  expect(input.values() == input_of(group.rank(), whole), "reduce_scatter changed its input");

  const Tensor traded = Tensor::empty({whole});
  group.all_to_all(input, traded);
  for (int rank = 0; rank < group.size(); ++rank) {
    const Values theirs = input_of(rank, whole);
    const auto meant = theirs.begin() + group.rank() * count;
    expect(traded.view(rank * count, {count}).values() == Values(meant, meant + count),
           fmt::format("all_to_all of {}", count));
  }
}

// Sums that round must still leave the same bytes on every rank, and a NaN must reach them all.
void check_replicas(World& world) {
  std::mt19937 random(world.rank());
  Values values(5003);
  for (float& value : values) value = std::normal_distribution<float>()(random);
  if (world.rank() == world.size() - 1) values[9] = NAN;
  const Tensor first = Tensor::from(values, {5003}), second = first.clone();
  world.group().start_all_reduce(first);
  world.group().start_all_reduce(second);
  world.group().finish();
  for (const Values& sums : {first.values(), second.values()}) {
    const std::string bytes(reinterpret_cast<const char*>(sums.data()), sums.size() * sizeof(float));
    expect(std::isnan(sums[9]) && !std::isnan(sums[8]), "a NaN was lost, or spread");
    expect(bytes == world.broadcast(bytes), "the ranks' sums differ");
  }
}

// An op's result lies as its input did, here crosswise, until something needs its address.
void check_crosswise_results(ProcessGroup& group) {
  for (const auto sharding : {ProcessGroup::Sharding::one_a_rank, ProcessGroup::Sharding::none}) {
    const Tensor crosswise = permute(Tensor::from(input_of(group.rank(), 600), {20, 30}), {1, 0}) * 1;
    group.sharding = sharding;
    group.all_reduce(crosswise);
    expect(permute(crosswise, {1, 0}).values() == reduced(group.size(), 600, ReduceOp::sum),
           "all_reduce of a crosswise result");
  }
}

void check_bytes(World& world) {
  const auto text_of = [](int rank) { return std::string(rank * 300'000, static_cast<char>(rank)); };
  const std::vector<std::string> gathered = world.all_gather(text_of(world.rank()));
  for (int rank = 0; rank < world.size(); ++rank) {
    expect(gathered.at(rank) == text_of(rank), "gathered bytes");
  }
  expect(world.broadcast(world.is_main() ? text_of(9) : "") == text_of(9), "broadcast bytes");
}

// The world backwards; all but its first rank; a subgroup of that; and one rank alone.
std::vector<std::shared_ptr<ProcessGroup>> make_subgroups(ProcessGroup& world) {
  std::vector<int> ranks(world.size());
  std::iota(ranks.rbegin(), ranks.rend(), 0);
  std::vector groups = {world.subgroup(ranks), world.subgroup({0})};
  expect(groups[0]->rank() == world.size() - 1 - world.rank(), "numbering of a subgroup");
  expect((groups[1] != nullptr) == (world.rank() == 0), "membership of a subgroup");
  if (world.size() > 2) {
    ranks.pop_back();
    const std::shared_ptr<ProcessGroup> rest = groups.emplace_back(world.subgroup(ranks));
    groups.push_back(rest ? rest->subgroup({1, 0}) : nullptr);
  }
  return groups;
}

void check_all(World& world) {
  const std::vector<std::shared_ptr<ProcessGroup>> subgroups = make_subgroups(world);
  std::vector<ProcessGroup*> groups = {&world.group()};
  for (const auto& group : subgroups) groups.push_back(group.get());

  // Around the ring's slot of 65,536 floats, and beyond all its slots together.
  std::mt19937 random(5);
  for (const int64_t count : {0, 1, 2, 7, 1000, 65'536, 65'537, 270'001}) {
    for (size_t index = 0; index < (count < 2000 ? groups.size() : 1); ++index) {
      const auto op = static_cast<ReduceOp>(random() % 3);
      const uint64_t root = random(), type = random() % 3;
      ProcessGroup* group = groups[index];
      if (group == nullptr) continue;
      check_reductions(*group, count, static_cast<int>(root % group->size()), op);
      const auto check = type == 0   ? check_moves<float>
                         : type == 1 ? check_moves<uint8_t>
                                     : check_moves<int64_t>;
      check(*group, count, static_cast<int>(root % group->size()));
      group->barrier();
    }
  }
  check_replicas(world);
  check_crosswise_results(world.group());
  check_bytes(world);
  if (world.is_main()) fmt::print("checked {} ranks on {}\n", world.size(), world.group().name());
}

}  // namespace
}  // namespace ringlet

int main(int argc, char** argv) { return ringlet::launch(argc, argv, ringlet::check_all); }
