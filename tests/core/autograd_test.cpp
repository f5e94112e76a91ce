#include <doctest/doctest.h>

#include <ringlet/core/autograd.hpp>
#include <ringlet/core/error.hpp>
#include <ringlet/core/flat_buffers.hpp>
#include <ringlet/core/tensor_state.hpp>
#include <ringlet/layers/functional.hpp>
#include <tests/support/on_cpu.hpp>

using namespace ringlet;
using Floats = std::vector<float>;

namespace {

Tensor variable(const Floats& values) {
  return Tensor::from(values, {std::ssize(values)}).set_requires_grad(true);
}

struct CountingObserver : GradientObserver {
  CountingObserver() : GradientObserver(1) {}
  void backward_begins() override { log += "begin "; }
  void gradient_ready() override { log += "ready "; }
  void backward_ends() override { log += "end"; }
  std::string log;
};

}  // namespace

TEST_CASE_FIXTURE(OnCpu, "contributions add up, in and out of a flat buffer, until the gradient is cleared") {
  const Tensor x = variable({1, 2});
  SUBCASE("loose") {}
  SUBCASE("packed") { FlatBuffers::gather({x}); }
  const Tensor square = x * x;
  sum(square + square * x + x).backward();
  CHECK(x.grad().values() == Floats{6, 17});
  sum(x).backward();
  CHECK(x.grad().values() == Floats{7, 18});
  x.clear_grad();
  CHECK_FALSE(x.grad().defined());
  sum(x * 3).backward();
  CHECK(x.grad().values() == Floats{3, 3});
}

TEST_CASE_FIXTURE(OnCpu, "two tensors that were handed one gradient do not share later ones") {
  const Tensor a = variable({1}), b = variable({1});
  sum(a + b).backward();
  sum(a * 5).backward();
  CHECK(a.grad().item() == 6);
  CHECK(b.grad().item() == 1);
}

TEST_CASE_FIXTURE(OnCpu, "a chain of any length is walked and freed without recursion") {
  const Tensor x = variable({1});
  for (const bool runs_backward : {true, false}) {
    Tensor y = x;
    for (int link = 0; link < 60000; ++link) y = y + 1;
    if (runs_backward) y.backward();
  }
  CHECK(x.grad().item() == 1);
}

TEST_CASE_FIXTURE(OnCpu, "nothing is recorded for frozen tensors or under NoGrad") {
  const Tensor x = variable({1});
  CHECK_FALSE((x.detach() * 2).requires_grad());
  const NoGrad no_grad;
  CHECK_FALSE((x * 2).requires_grad());
}

TEST_CASE_FIXTURE(OnCpu, "an observer hears of a parameter once, after its last use") {
  const Tensor x = variable({2});
  CountingObserver observer;
  x.state().observer = &observer;
  sum(x * x + x).backward();
  CHECK(observer.log == "begin ready end");
}

TEST_CASE_FIXTURE(OnCpu, "a user's op needs only a closure") {
  const Tensor x = variable({3, 4});
  const Tensor y = x.detach() * x.detach();
  record("square", y, {x}, [x](const Tensor& dy) { add_gradient(x, dy * x * 2); });
  sum(y).backward();
  CHECK(x.grad().values() == Floats{6, 8});
}

TEST_CASE_FIXTURE(OnCpu, "misuse is named") {
  const Tensor x = variable({1, 2});
  CHECK_THROWS_WITH((x * 2).backward(), "backward: tensor [2] is not a scalar");
  CHECK_THROWS_WITH(record("identity", x, {x}, [](const Tensor&) {}), doctest::Contains("one of its inputs"));
  const Tensor loss = sum(x);
  loss.backward();
  CHECK_THROWS_WITH(loss.backward(), doctest::Contains("has freed the graph"));
  CHECK_THROWS_WITH(linear(Tensor::zeros({32, 783}), Tensor::zeros({10, 784})),
                    "linear: input [32, 783] does not fit weight [10, 784]");
}

TEST_CASE_FIXTURE(OnCpu, "images are channels-last in memory, and in PyTorch's order to the user") {
  const Floats logical = {0, 1, 2, 10, 11, 12};
  const Tensor image = Tensor::from(logical, {1, 2, 1, 3});
  CHECK(image.values() == logical);
  CHECK(image.view(0, {6}).values() == Floats{0, 10, 1, 11, 2, 12});
  CHECK(flatten(image).values() == logical);
}
