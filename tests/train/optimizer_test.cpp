#include <doctest/doctest.h>

#include <ringlet/core/random.hpp>
#include <ringlet/layers/layers.hpp>
#include <ringlet/train/optimizers.hpp>
#include <tests/support/on_cpu.hpp>

using namespace ringlet;
using Floats = std::vector<float>;

namespace {

Tensor variable(float value) { return Tensor::full({1}, value).set_requires_grad(true); }

struct Net : Module {
  Linear& body = add<Linear>("body", 3, 4);
  Linear& head = add<Linear>("head", 4, 2);
  Tensor forward(const Tensor& x) override { return head(body(x)); }
};

void train_step(Net& net, Optimizer& optimizer) {
  optimizer.zero_grad();
  const Tensor y = net(Random({1}).normal_tensor({5, 3}));
  mean(y * y).backward();
  optimizer.step();
}

// SGD with momentum, as a user would write it.
struct HeavyBall : Optimizer {
  explicit HeavyBall(const ParameterGroups& parameters)
      : Optimizer(parameters, {.lr = 0.1, .weight_decay = 0.2, .clip = 0.3, .state = {"velocity"}}) {}

  void update(const Step& step) override {
    const Tensor& velocity = step.state[0];
    velocity.copy_from(0.9F * velocity + step.gradient + static_cast<float>(step.weight_decay) * step.weight);
    step.weight.copy_from(step.weight - static_cast<float>(step.lr) * velocity);
  }
};

struct Twins : OnCpu {
  Net first, second;

  Twins() {
    for (size_t i = 0; i < first.parameters().size(); ++i)
      second.parameters()[i].copy_from(first.parameters()[i]);
  }

  void check_equal() const {
    for (size_t i = 0; i < first.parameters().size(); ++i) {
      CHECK(mse_loss(first.parameters()[i], second.parameters()[i]).item() < 1e-13);
    }
  }
};

}  // namespace

TEST_CASE_FIXTURE(OnCpu, "the defaults are PyTorch's") {
  const Tensor a = variable(1), b = variable(1), c = variable(1);
  Sgd sgd({a});
  Adam adam({b}, {.lr = 0.5});
  AdamW adamw({c}, {.lr = 0.5});
  sum(a + b * 0 + c * 0).backward();
  for (Optimizer* optimizer : std::initializer_list<Optimizer*>{&sgd, &adam, &adamw}) optimizer->step();
  CHECK(a.item() == doctest::Approx(0.999).epsilon(1e-7));
  CHECK(b.item() == 1);
  CHECK(c.item() == doctest::Approx(0.995).epsilon(1e-7));
  CHECK(gelu(variable(1)).item() == doctest::Approx(0.8413447).epsilon(2e-7));
}

TEST_CASE_FIXTURE(OnCpu, "a group has a rate and a decay of its own, and follows set_lr") {
  const Tensor a = variable(1), b = variable(1);
  Sgd optimizer({{.parameters = {a}}, {.parameters = {b}, .lr_scale = 0.5, .weight_decay = 0}},
                {.weight_decay = 1});
  optimizer.set_lr(0.25);
  sum(a + b).backward();
  optimizer.step();
  CHECK(a.item() == 0.5F);
  CHECK(b.item() == 0.875F);
}

TEST_CASE_FIXTURE(OnCpu, "a step between forward and backward is refused") {
  Net net;
  Sgd optimizer(net.parameters());
  train_step(net, optimizer);
  const Tensor loss = sum(net(Tensor::zeros({1, 3})));
  optimizer.step();
  CHECK_THROWS_WITH(loss.backward(), doctest::Contains("linear needs a tensor [2, 4] that was overwritten"));
}

TEST_CASE_FIXTURE(Twins, "a layer that thaws trains as under a new optimizer, and has no state before") {
  for (Net* net : {&first, &second}) net->body.set_trainable(false);
  Adam whole(first.parameters(), {.lr = 0.1}), head(second.head.parameters(), {.lr = 0.1});
  train_step(first, whole);
  train_step(second, head);
  CHECK(whole.state(first).size() == 6);

  for (Net* net : {&first, &second}) net->body.set_trainable(true);
  Adam body(second.body.parameters(), {.lr = 0.1});
  for (int step = 0; step < 3; ++step) {
    train_step(first, whole);
    body.zero_grad();
    train_step(second, head);
    body.step();
  }
  check_equal();
  CHECK(whole.state(first).size() == 12);
}

TEST_CASE_FIXTURE(Twins, "state goes by name, whatever the order of the parameters") {
  Adam saved(first.parameters(), {.lr = 0.1});
  first.body.set_trainable(false);
  train_step(first, saved);
  first.body.set_trainable(true);
  train_step(first, saved);

  Adam loaded({{second.head.parameters()}, {second.body.parameters()}}, {.lr = 0.1});
  for (size_t i = 0; i < first.state().size(); ++i)
    second.state()[i].tensor.copy_from(first.state()[i].tensor);
  for (const auto& [name, tensor] : loaded.state(second)) {
    for (const NamedTensor& entry : saved.state(first)) {
      if (entry.name == name) tensor.copy_from(entry.tensor);
    }
  }
  CHECK(loaded.state(second)[1].name == "exp_avg.head.weight");
  train_step(first, saved);
  train_step(second, loaded);
  check_equal();
}

TEST_CASE_FIXTURE(Twins, "an optimizer of one's own gets groups, clipping and state") {
  const auto groups = [](const Net& net) {
    return ParameterGroups({{net.body.parameters(), 0.5, 0}, {net.head.parameters()}});
  };
  HeavyBall own(groups(first));
  Sgd fused(groups(second), {.lr = 0.1, .momentum = 0.9, .weight_decay = 0.2, .clip = 0.3});
  for (int step = 0; step < 4; ++step) {
    train_step(first, own);
    train_step(second, fused);
  }
  check_equal();
  CHECK(own.state(first)[1].name == "velocity.body.weight");
}
