// The slope of tanh is 1 - tanh², so the result is all that the backward pass needs.
#include <ringlet/ringlet.hpp>

namespace rl = ringlet;

rl::Tensor my_tanh(const rl::Tensor& x) {
  rl::Tensor y = 2 * rl::sigmoid(2 * x.detach()) - 1;
  rl::record("tanh", y, {x}, [x, result = y.detach()](const rl::Tensor& dy) {
    rl::add_gradient(x, dy * (1 - result * result));
  });
  return y;
}
