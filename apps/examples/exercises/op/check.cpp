// Compares the op's result and gradient with the standard library's tanh and its finite differences.
#include <cmath>

#include <ringlet/ringlet.hpp>

namespace rl = ringlet;

rl::Tensor my_tanh(const rl::Tensor& x);

int main(int argc, char** argv) {
  const auto check = [](rl::World& world) {
    const std::vector<float> points = {-2, -0.5F, 0, 0.25F, 1.5F}, upstream = {1, -2, 3, 0.5F, 4};
    const rl::Tensor x = rl::Tensor::from(points, {5}).set_requires_grad(true), y = my_tanh(x);
    rl::sum(y * rl::Tensor::from(upstream, {5})).backward();
    if (!x.grad().defined()) rl::fail("no gradient reached x");

    const std::vector<float> results = y.values(), gradients = x.grad().values();
    for (size_t i = 0; i < points.size(); ++i) {
      const double at = points[i], slope = (std::tanh(at + 1e-5) - std::tanh(at - 1e-5)) / 2e-5;
      if (!(std::abs(results[i] - std::tanh(at)) < 1e-5))
        rl::fail("tanh({}) is {:.5f}, not {}", at, std::tanh(at), results[i]);
      if (!(std::abs(gradients[i] - upstream[i] * slope) < 1e-5)) {
        rl::fail("at x = {} and dy = {}, dx should be {:.5f}, not {}", at, upstream[i], upstream[i] * slope,
                 gradients[i]);
      }
    }
    if (world.is_main()) fmt::print("Solved: the result and the gradient are right.\n");
  };
  rl::Flags flags("Checks the exercise in op/exercise.cpp.");
  return rl::launch(flags, argc, argv, check, {[] { return 1; }});
}
