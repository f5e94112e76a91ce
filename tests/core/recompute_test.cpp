// A module that recomputes must give the bytes of one that does not.
#include <doctest/doctest.h>

#include <functional>
#include <memory>

#include <ringlet/core/autograd.hpp>
#include <ringlet/core/error.hpp>
#include <ringlet/core/random.hpp>
#include <ringlet/core/tensor_state.hpp>
#include <ringlet/layers/layers.hpp>
#include <tests/support/on_cpu.hpp>

using namespace ringlet;

namespace {

// It has all that a second run could get wrong: masks, noise, statistics, and tensors that are used twice.
struct Block : Module {
  Tensor forward(const Tensor& x) override {
    const Tensor hidden = drop(norm(fc(x), Activation::relu));
    inner_storage = hidden.state().storage;
    const Tensor noise = default_random().normal_tensor(x.shape());
    return drop(fc(hidden * noise) * (outside.defined() ? outside : x), x);
  }

  Linear& fc = add<Linear>("fc", 6, 6);
  BatchNorm2d& norm = add<BatchNorm2d>("norm", 6);
  Dropout& drop = add<Dropout>("drop", 0.3F);
  Tensor outside;
  std::weak_ptr<Storage> inner_storage;
};

struct Net : Module {
  explicit Net(bool recomputes) {
    for (Module* part : std::vector<Module*>{&first, &rest, &second}) part->set_recompute(recomputes);
  }

  Tensor forward(const Tensor& x) override {
    if (!second.outside.defined()) second.outside = first.fc(x);
    return first.fc(first(dropout(rest(first(x)), 0.2F)));
  }

  Block& first = add<Block>("first");
  Sequential& rest = add<Sequential>("rest");
  Block& second = rest.append<Block>();
};

Tensor input() { return Random({2}).normal_tensor({5, 6}); }

// Every gradient and running statistic after `step`, and the random number that comes next.
std::vector<std::vector<float>> outcome(bool recomputes, const std::function<void(Net&)>& step) {
  default_random() = Random({1});
  Net net(recomputes);
  step(net);
  std::vector<std::vector<float>> all = {default_random().normal_tensor({1}).values()};
  for (const Tensor& tensor : net.parameters()) {
    all.push_back(tensor.grad().defined() ? tensor.grad().values() : std::vector<float>());
  }
  for (const Block* block : {&net.first, &net.second}) {
    all.push_back(block->norm.running.mean.values());
    all.push_back({static_cast<float>(block->norm.running.batches_tracked.values<int64_t>()[0])});
  }
  return all;
}

void check_same(const std::function<void(Net&)>& step) { CHECK(outcome(true, step) == outcome(false, step)); }

}  // namespace

TEST_CASE_FIXTURE(OnCpu, "recomputation changes no gradient, statistic or random number") {
  check_same([](Net& net) { sum(net(input())).backward(); });
  check_same([](Net& net) { (sum(net(input())) + mean(net(input() * 2))).backward(); });
  check_same([](Net& net) {
    net.eval();
    sum(net(input())).backward();
  });
}

TEST_CASE_FIXTURE(OnCpu, "recomputation draws the masks of a batch that has ended") {
  check_same([](Net& net) {
    Tensor loss;
    {
      const BatchScope batch({}, Tensor::from<int32_t>({3, 1, 4, 5, 9}, {5}));
      loss = sum(net(input()));
    }
    const BatchScope next({}, Tensor::from<int32_t>({2, 7, 1, 8, 6}, {5}));
    loss.backward();
  });
}

TEST_CASE_FIXTURE(OnCpu,
                  "what freezes or thaws before the backward pass gets no gradient under recomputation") {
  for (const bool at_first : {false, true}) {
    check_same([&](Net& net) {
      net.second.fc.set_trainable(at_first);
      const Tensor loss = sum(net(input()));
      net.second.fc.set_trainable(!at_first);
      loss.backward();
      CHECK_FALSE(net.second.fc.weight.grad().defined());
    });
  }
}

TEST_CASE_FIXTURE(OnCpu, "a module that recomputes keeps nothing of its inside") {
  for (const bool recomputes : {false, true}) {
    Block block;
    block.set_recompute(recomputes);
    const Tensor y = block(input());
    CHECK(block.inner_storage.expired() == recomputes);
  }
}

TEST_CASE_FIXTURE(OnCpu, "recomputation refuses a module that has changed since the forward pass") {
  Net written(true), switched(true);
  const Tensor of_written = sum(written.first(input())), of_switched = sum(switched.first(input()));
  written.first.fc.weight.copy_from(Tensor::zeros({6, 6}));
  switched.eval();
  Net rewired(true);
  const Tensor of_rewired = sum(rewired(input()));
  rewired.second.outside = rewired.first.fc(input());
  CHECK_THROWS_WITH_AS(of_rewired.backward(), doctest::Contains("another tensor"), Error);
  CHECK_THROWS_WITH_AS(of_written.backward(), doctest::Contains("was overwritten"), Error);
  CHECK_THROWS_WITH_AS(of_switched.backward(), doctest::Contains("train() or eval()"), Error);
}
