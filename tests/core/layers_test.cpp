#include <doctest/doctest.h>

#include <ringlet/layers/layers.hpp>
#include <tests/support/on_cpu.hpp>

using namespace ringlet;
using Floats = std::vector<float>;

TEST_CASE_FIXTURE(OnCpu, "asking for the parameters lists frozen ones too, and moves none") {
  Sequential model;
  const Linear& first = model.append<Linear>(3, 5);
  model.append<Linear>(5, 2);
  first.bias.set_requires_grad(false);
  const float* before = first.weight.data();
  CHECK(model.parameters().size() == 4);
  CHECK(first.weight.data() == before);
  CHECK(model.state()[3].name == "1.bias");
}

TEST_CASE_FIXTURE(OnCpu, "layers without parameters run in a Sequential") {
  Sequential model;
  model.append<MaxPool2d>();
  model.append<ReLU>();
  const Tensor image = Tensor::from(Floats{-1, -2, 3, 4, -5, -6, 7, 8}, {1, 1, 2, 4});
  CHECK(model(image).values() == Floats{0, 8});
}

TEST_CASE_FIXTURE(OnCpu, "an Embedding gives the rows of its weight") {
  Embedding table(3, 2);
  table.weight.assign(Floats{0, 1, 10, 11, 20, 21});
  CHECK(table(Tensor::from<int32_t>({2, 0}, {2})).values() == Floats{20, 21, 0, 1});
}
