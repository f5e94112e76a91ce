// Views, writes in place, and what a backward pass makes of them.
#include <doctest/doctest.h>

#include <ringlet/core/autograd.hpp>
#include <ringlet/core/flat_buffers.hpp>
#include <ringlet/layers/functional.hpp>
#include <tests/support/on_cpu.hpp>

using namespace ringlet;
using Floats = std::vector<float>;

namespace {

Tensor constant(const Floats& values) { return Tensor::from(values, {std::ssize(values)}); }
Tensor variable(const Floats& values) { return constant(values).set_requires_grad(true); }

}  // namespace

TEST_CASE_FIXTURE(OnCpu, "backward refuses a tensor that it needs and that was overwritten") {
  const Tensor w = variable({1, 2}), x = constant({3, 4});
  Tensor y = w * x;
  SUBCASE("assigned") { x.assign(Floats{0, 0}); }
  SUBCASE("copied into") { x.copy_from(constant({0, 0})); }
  SUBCASE("through a view") { x.view(1, {1}).assign(Floats{0}); }
  SUBCASE("by a user's kernel") { x.note_write(); }
  SUBCASE("an op's own result") {
    y = relu(w);
    y.detach().assign(Floats{0, 0});
  }
  SUBCASE("in a user's op") {
    y = w.detach().clone();
    record("mine", y, {w}, [=](const Tensor& dy) { add_gradient(w, dy * x); });
    x.assign(Floats{0, 0});
  }
  CHECK_THROWS_WITH(sum(y).backward(), doctest::Contains("[2] that was overwritten after the forward pass"));
}

TEST_CASE_FIXTURE(OnCpu, "a write that backward does not depend on is no fault") {
  const Tensor w = variable({1, 2}), x = constant({3, 4}), shift = constant({5, 6});
  FlatBuffers::gather({w});
  const Tensor first = sum(w * x + shift), second = sum(w * x);
  shift.assign(Floats{0, 0});
  CHECK(x.data() != nullptr);  // as a user's kernel reads its input
  first.backward();
  second.backward();
  CHECK(w.grad().values() == Floats{6, 8});
}

TEST_CASE_FIXTURE(OnCpu, "gradients flow through clones and views") {
  const Tensor x = variable({1, 2, 3, 4});
  (sum(x.clone() * x) + sum(x.view(1, {2}) * 10) + x.view(2, {})).backward();
  CHECK(x.grad().values() == Floats{2, 14, 17, 8});
}

TEST_CASE_FIXTURE(OnCpu, "views follow a parameter into a flat buffer, and a pending pass does too") {
  const Tensor a = variable({1, 2}), b = variable({3}), tail = a.detach().view(1, {1});
  const Tensor loss = sum(a * a);
  FlatBuffers::gather({a, b});
  FlatBuffers::gather({b, a});
  CHECK(adjacent(b, a));
  loss.backward();
  CHECK(a.grad().values() == Floats{2, 4});
  a.assign(Floats{5, 6});
  CHECK(tail.values() == Floats{6});
}

TEST_CASE_FIXTURE(OnCpu, "parameters that were cut from one tensor lie apart") {
  const Tensor whole = constant({1, 2});
  const std::vector<Tensor> parameters = {whole.detach(), whole.detach(), whole.view(1, {1})};
  FlatBuffers::gather(parameters);
  parameters[0].assign(Floats{7, 8});
  CHECK(parameters[1].values() == Floats{1, 2});
  CHECK(parameters[2].values() == Floats{2});
  CHECK(parameters[0].data() + padded(2) == parameters[1].data());
}

TEST_CASE_FIXTURE(OnCpu, "a pass that saw a tensor frozen gives it no gradient, though it has thawed since") {
  const Tensor x = Tensor::from(Floats{1}, {1, 1}).set_requires_grad(true);
  const Tensor weight = Tensor::from(Floats{2, -2}, {2, 1}), bias = constant({0, 0});
  const Tensor loss = sum(linear(x, weight, bias, Activation::relu));
  for (const Tensor& frozen : {weight, bias}) frozen.set_requires_grad(true);
  loss.backward();
  CHECK(x.grad().item() == 2);
  CHECK_FALSE(weight.grad().defined());
  CHECK_FALSE(bias.grad().defined());
}

TEST_CASE_FIXTURE(OnCpu, "a label or an id out of range is named") {
  const Tensor logits = Tensor::zeros({2, 3}), labels = Tensor::from<int32_t>({0, 2, 3, -1}, {4});
  CHECK(cross_entropy(logits, labels.view(0, {2})).item() == doctest::Approx(1.0986123));
  CHECK_THROWS_WITH(cross_entropy(logits, labels.view(1, {2})),
                    "cross_entropy: label 3 is out of range; they go from 0 to 2");
  CHECK_THROWS_WITH(linear_cross_entropy(logits, Tensor::zeros({9, 3}), labels.view(2, {2}).clone()),
                    doctest::Contains("label -1 is out of range"));
  CHECK_THROWS_WITH(embedding(logits, labels), doctest::Contains("embedding: id -1 is out of range"));
}
