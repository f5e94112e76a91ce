// What the op files share.
#pragma once

#include <ringlet/core/autograd.hpp>
#include <ringlet/core/backend.hpp>
#include <ringlet/core/error.hpp>
#include <ringlet/core/layout.hpp>
#include <ringlet/core/map.hpp>
#include <ringlet/core/ops.hpp>
#include <ringlet/core/profile.hpp>
#include <ringlet/core/share.hpp>

namespace ringlet {

// A scalar is one row of one element.
inline int64_t row_count(const Tensor& x) { return x.shape().rank() == 0 ? 1 : x.size(0); }
// The elements of one row, also when there are no rows.
inline int64_t row_size(const Tensor& x) { return x.shape().rank() == 0 ? 1 : x.shape().with(0, 1).count(); }

// Throws unless `part` is undefined or has the shape `expected`, which `whole` calls for.
void check_fits(const char* op, const char* name, const Tensor& part, const Shape& expected,
                const Tensor& whole);

// `dims` counted from the front. It throws if one is missing from `x`, or comes twice.
Dims places_of(const char* op, const Tensor& x, const Dims& dims);

// Undoes a broadcast from `shape`, by adding up the copies. It records nothing.
Tensor sum_to(const Tensor& x, const Shape& shape);

// For a kernel that overwrites the gradient of `x`, dense in `order`.
template <class Write>
void write_gradient(const Tensor& x, const Dims& order, const Write& write) {
  if (!wants_gradient(x)) return;
  if (order == default_order(order.size()))
    return add_gradient(x, [&](const Tensor& dx) { write(dx.data()); });
  const Tensor dx = empty_in(order, x.shape());
  write(floats_of(dx));
  add_gradient(x, dx);
}

// Throws unless every one of the i32 `indices` is at least 0 and below `limit`. It waits for no GPU, so there
// it passes over indices that a kernel computed; the kernels answer a stray one with NaN.
void check_indices(const char* op, const char* noun, const Tensor& indices, int64_t limit);

// As in "3×5".
inline std::string str(Pair pair) { return fmt::format("{}×{}", pair.height, pair.width); }
inline Pair last_two(const Tensor& x) { return {static_cast<int>(x.size(-2)), static_cast<int>(x.size(-1))}; }

// The geometry of a window over images of shape `x`, checked.
Window window_over(const char* op, const Shape& x, Pair kernel, Pair stride, Pair padding, Pair dilation = 1);

// Somewhere to write a tensor like the closure's `gradient`: the gradient itself, if nothing else can see it.
Tensor reuse_or_allocate(const Tensor& gradient);

// The backward pass of a fused bias and ReLU, whose result was `relu_output` (undefined without a ReLU).
// It adds the bias's gradient and returns the gradient of the product.
Tensor through_bias_and_relu(const Tensor& dy, const Tensor& bias, const Tensor& relu_output,
                             int64_t columns);

// The next mask. It has a key for each sample of the BatchScope if `units` can be dealt to them evenly, and
// otherwise one for each of `rows`. `keys` keeps the mask's memory alive.
struct DrawnMask {
  Tensor keys;
  DropoutMask mask;
};
DrawnMask draw_mask(const char* op, int64_t units, int64_t rows, float probability);

}  // namespace ringlet
