// Exercise: a new op. The result is right, but the closure hands the gradient on as if the slope were 1.
// Mend it. If it needs the result, capture `y.detach()`: `y` itself would keep its own graph alive.
#include <ringlet/ringlet.hpp>

namespace rl = ringlet;

rl::Tensor my_tanh(const rl::Tensor& x) {
  rl::Tensor y = 2 * rl::sigmoid(2 * x.detach()) - 1;
  rl::record("tanh", y, {x}, [x](const rl::Tensor& dy) { rl::add_gradient(x, dy); });
  return y;
}
