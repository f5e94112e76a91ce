// Runs on several ranks. In each case, the gradients under DataParallel must be those that one plain model
// gets from every rank's loss in turn, averaged as by PyTorch.
#include <algorithm>
#include <cmath>

#include <ringlet/core/autograd.hpp>
#include <ringlet/core/error.hpp>
#include <ringlet/core/random.hpp>
#include <ringlet/layers/layers.hpp>
#include <ringlet/train/data_parallel.hpp>
#include <ringlet/train/launch.hpp>
#include <ringlet/train/optimizers.hpp>

using namespace ringlet;

namespace {

struct Net : Module {
  Linear& a = add<Linear>("a", 6, 6);
  Linear& b = add<Linear>("b", 6, 6);
  Linear& c = add<Linear>("c", 6, 6);
  Tensor tied = add_parameter("tied", a.weight);
  Tensor forward(const Tensor& x) override { return c(b(a(x), Activation::relu)); }
};

std::unique_ptr<Net> net_from_seed(uint64_t seed) {
  default_random() = Random({seed});
  return std::make_unique<Net>();
}

Tensor batch_of(int rank, uint64_t number = 0) {
  return Random({static_cast<uint64_t>(rank), number}).normal_tensor({3, 6});
}
Tensor loss_of(const Tensor& y) { return sum(y * y); }

void require_same_gradients(const std::string& name, const Module& model, const Module& reference,
                            int ranks) {
  const std::vector<NamedTensor> expected = reference.named_parameters(), actual = model.named_parameters();
  for (size_t index = 0; index < expected.size(); ++index) {
    const Tensor want = expected[index].tensor.grad(), got = actual[index].tensor.grad();
    if (want.defined() != got.defined()) {
      fail("{}: only one side has a gradient for {}", name, actual[index].name);
    }
    if (!want.defined()) continue;
    const std::vector<float> wanted = (want / static_cast<float>(ranks)).values(), gotten = got.values();
    for (size_t i = 0; i < wanted.size(); ++i) {
      if (!(std::abs(gotten[i] - wanted[i]) <= 1e-5F * (1 + std::abs(wanted[i])))) {
        fail("{}: the gradient of {} has {}, not {}", name, actual[index].name, gotten[i], wanted[i]);
      }
    }
  }
}

struct Case {
  std::string name;
  // One rank's step. `parallel` is null for the plain model.
  std::function<void(Net& net, int rank, DataParallel* parallel)> step;
  std::function<void(Net&)> prepare = [](Net&) {};
  bool ranks_differ = false;
};

void whole_net(Net& net, int rank, DataParallel* /*parallel*/) { loss_of(net(batch_of(rank))).backward(); }

void layer_by_rank(Net& net, int rank, DataParallel* /*parallel*/) {
  loss_of((rank % 2 == 0 ? net.a : net.c)(batch_of(rank))).backward();
}

void accumulate(Net& net, int rank, DataParallel* parallel) {
  const auto first_batch = [&] { loss_of(net(batch_of(rank, 1))).backward(); };
  if (parallel != nullptr) {
    const auto quiet = parallel->no_sync();
    first_batch();
  } else {
    first_batch();
  }
  loss_of(net.b(batch_of(rank, 2))).backward();
}

std::vector<Case> cases() {
  return {
      {"plain", whole_net},
      {"frozen", whole_net, [](Net& net) { net.b.set_trainable(false); }},
      {"laid out before", whole_net, [](Net& net) { Sgd(net.b.parameters()).zero_grad(); }},
      {"thawed later",
       [](Net& net, int rank, auto) {
         net.set_trainable(true);
         whole_net(net, rank, nullptr);
       },
       [](Net& net) { net.a.set_trainable(false); }},
      {"unused", [](Net& net, int rank, auto) { loss_of(net.c(net.a(batch_of(rank)))).backward(); }},
      {"used by some ranks", layer_by_rank},
      {"used by some ranks, declared", layer_by_rank, [](Net&) {}, true},
      {"tied", [](Net& net, int rank, auto) { loss_of(linear(net(batch_of(rank)), net.tied)).backward(); }},
      {"recomputed, with a parameter that is also used before and after",
       [](Net& net, int rank, DataParallel* parallel) {
         net.set_recompute(parallel != nullptr);
         loss_of(net.b(net(net.c(batch_of(rank))))).backward();
       }},
      {"two forward passes",
       [](Net& net, int rank, auto) {
         (loss_of(net(batch_of(rank, 1))) + loss_of(net(batch_of(rank, 2)))).backward();
       }},
      {"two backward passes",
       [](Net& net, int rank, auto) {
         loss_of(net(batch_of(rank, 1))).backward();
         loss_of(net.b(batch_of(rank, 2))).backward();
       }},
      {"accumulation", accumulate},
      {"an idle rank",
       [](Net& net, int rank, DataParallel* parallel) {
         if (rank != 1) return whole_net(net, rank, parallel);
         if (parallel != nullptr) parallel->reduce();
       }},
  };
}

void check(World& world, const Case& test, double bucket_mb) {
  // Each rank starts from weights of its own, which rank 0's must replace.
  const auto net = net_from_seed(world.rank()), reference = net_from_seed(0);
  test.prepare(*net);
  test.prepare(*reference);
  DataParallel parallel(*net, world, {bucket_mb, test.ranks_differ});
  for (int rank = 0; rank < world.size(); ++rank) test.step(*reference, rank, nullptr);
  // The second round finds the first one's sums in the buffers.
  for (int round = 0; round < 2; ++round) {
    for (const Tensor& parameter : net->parameters()) parameter.clear_grad();
    test.step(*net, world.rank(), &parallel);
    require_same_gradients(test.name, *net, *reference, world.size());
  }
}

// One backward pass runs through a model of all ranks and, on all but the first rank, a model of just those.
void check_models_on_own_groups(World& world) {
  std::vector<int> members;
  for (int rank = 1; rank < world.size(); ++rank) members.push_back(rank);
  const std::shared_ptr<ProcessGroup> group = world.group().subgroup(members);
  const auto body = net_from_seed(1), plain_body = net_from_seed(1);
  const auto head = net_from_seed(2), plain_head = net_from_seed(2);
  const DataParallelOptions options{.bucket_mb = 0, .ranks_use_different_parameters = true};
  const DataParallel parallel_body(*body, world, options);
  const auto parallel_head = group ? std::make_unique<DataParallel>(*head, *group, options) : nullptr;

  const auto step = [](Net& first, Net& second, int rank) {
    const Tensor features = first(batch_of(rank));
    loss_of(rank == 0 ? features : second(features)).backward();
  };
  step(*body, *head, world.rank());
  for (int rank = 0; rank < world.size(); ++rank) step(*plain_body, *plain_head, rank);
  require_same_gradients("the model of all ranks", *body, *plain_body, world.size());
  if (group) require_same_gradients("the model of a subgroup", *head, *plain_head, group->size());
}

void check_no_sync_is_silent(World& world) {
  const auto net = net_from_seed(0), reference = net_from_seed(0);
  DataParallel parallel(*net, world);
  const auto quiet = parallel.no_sync();
  // Only one rank runs the pass, so any collective would leave the ranks out of step.
  if (world.rank() != 1) return;
  for (Net* model : {net.get(), reference.get()}) whole_net(*model, 1, nullptr);
  require_same_gradients("no_sync", *net, *reference, world.size());
}

bool same_on_all_ranks(World& world, const Tensor& tensor) {
  const std::vector<float> values = tensor.values();
  const auto copies = world.all_gather({reinterpret_cast<const char*>(values.data()), tensor.bytes()});
  return std::ranges::count(copies, copies[0]) == world.size();
}

// Through a thaw, and with the running statistics of a BatchNorm that sees only its own rank's samples.
void check_replicas_stay_identical(World& world) {
  Sequential net;
  Linear& late = net.append<Linear>(6, 6);
  const BatchNorm2d& norm = net.append<BatchNorm2d>(6);
  net.append<Linear>(6, 6);
  late.set_trainable(false);
  const DataParallel parallel(net, world, {.bucket_mb = 0.0002});
  Adam optimizer(net.parameters(), {.lr = 0.1, .clip = 1});
  const std::vector<float> frozen = late.weight.values();
  for (uint64_t step = 0; step < 10; ++step) {
    late.set_trainable(step > 3);
    optimizer.zero_grad();
    const Tensor loss = loss_of(net(batch_of(world.rank(), step)));
    const std::vector<float> own_mean = norm.running.mean.values();
    loss.backward();
    if (world.is_main() && norm.running.mean.values() != own_mean) fail("rank 0's statistics have changed");
    optimizer.step();
  }
  if (late.weight.values() == frozen) fail("the thawed layer has not trained");
  for (const auto& [name, tensor] : net.state()) {
    if (tensor.dtype() == DType::f32 && !same_on_all_ranks(world, tensor)) {
      fail("the replicas of {} have drifted apart", name);
    }
  }
}

void check_ranks_draw_their_own_noise(World& world) {
  const auto net = net_from_seed(0);
  const DataParallel parallel(*net, world);
  if (!same_on_all_ranks(world, Linear(3, 3).weight)) fail("a later layer starts differently on each rank");
  if (same_on_all_ranks(world, default_random().normal_tensor({4}))) fail("all ranks draw the same noise");
  default_random() = Random({0});
  if (same_on_all_ranks(world, dropout(Tensor::full({4, 16}, 1), 0.5F))) fail("all ranks draw the same mask");
}

}  // namespace

int main(int argc, char** argv) {
  bool unequal_models = false;
  Flags flags;
  flags.toggle("--unequal-models", unequal_models, "Give rank 1 a wider layer");
  static Tensor survivor;
  const int status = launch(flags, argc, argv, [&](World& world) {
    if (unequal_models) {
      Linear layer(4, world.rank() == 1 ? 3 : 2);
      const DataParallel parallel(layer, world);
    }
    check_no_sync_is_silent(world);
    for (const Case& test : cases()) {
      for (const double bucket_mb : {0.0, 0.0002, 25.0}) check(world, test, bucket_mb);
    }
    check_models_on_own_groups(world);
    check_replicas_stay_identical(world);
    check_ranks_draw_their_own_noise(world);
    survivor = Tensor::full({}, 3);
    world.group().barrier();
    if (world.is_main()) fmt::print("all gradients agree\n");
  });
  if (survivor.defined()) fmt::print("after launch: {}\n", (survivor * 2).item());
  return status;
}
