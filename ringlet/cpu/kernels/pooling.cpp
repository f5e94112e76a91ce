// Max and average pooling. Vectors run along the channels, and each output is written once: backward goes
// through the input pixels and gathers from the windows that cover them.
#define HWY_TARGET_INCLUDE "ringlet/cpu/kernels/pooling.cpp"
#include <hwy/foreach_target.h>

#include <vector>

#include <ringlet/cpu/kernels/kernels.hpp>
#include <ringlet/cpu/kernels/lanes-inl.hpp>

HWY_BEFORE_NAMESPACE();
namespace ringlet::cpu::HWY_NAMESPACE {
namespace {

// The part of a window that is not padding.
struct Patch {
  int64_t first;  // where its first pixel is in the input
  int first_tap;  // that pixel's row · kernel_w + column in the window
  int height, width;
};

// Calls body(shape, patch, channel, i, lanes) for each vector of the output, which is at place i.
template <class Body>
void for_each_window(const Context& context, const PoolShape& shared_shape, const Body& shared_body) {
  const int64_t work = int64_t{shared_shape.out_w} * shared_shape.channels *
                       (1 + shared_shape.kernel_h * shared_shape.kernel_w);
  parallel_for(context, int64_t{shared_shape.batch} * shared_shape.out_h, work,
               [&](int64_t begin, int64_t end) {
                 const PoolShape shape = shared_shape;
                 const Body body = shared_body;
                 for (int64_t line = begin; line < end; ++line) {
                   const int top = static_cast<int>(line % shape.out_h) * shape.stride - shape.padding;
                   const int row = std::max(top, 0);
                   const int height = std::min(top + shape.kernel_h, shape.in_h) - row;
                   const int64_t row_start = (line / shape.out_h * shape.in_h + row) * shape.in_w;
                   for (int out_column = 0; out_column < shape.out_w; ++out_column) {
                     const int left = out_column * shape.stride - shape.padding;
                     const int column = std::max(left, 0);
                     const Patch patch{.first = (row_start + column) * shape.channels,
                                       .first_tap = (row - top) * shape.kernel_w + column - left,
                                       .height = height,
                                       .width = std::min(left + shape.kernel_w, shape.in_w) - column};
                     const int64_t pixel = (line * shape.out_w + out_column) * shape.channels;
                     for_each_vector(0, shape.channels, [&](int64_t channel, auto lanes) {
                       body(shape, patch, channel, pixel + channel, lanes);
                     });
                   }
                 }
               });
}

// Along one axis, the windows that cover input position `at`.
Range windows_over(const Window& window, int at, int kernel, int outputs) {
  const int padded = at + window.padding;
  return {divide_up(std::max(padded - kernel + 1, 0), window.stride),
          std::min(padded / window.stride + 1, outputs)};
}

// Sets each vector of dx to the sum of term(i, tap, lanes) over the windows that cover it, where i is the
// window's place in the output, and `tap` is the pixel's place in the window.
template <class Term>
void gather_from_windows(const Context& context, const PoolShape& shared_shape, float* dx,
                         const Term& shared_term) {
  std::vector<Range> across(shared_shape.in_w);  // worked out once, since division is slow
  for (int column = 0; column < shared_shape.in_w; ++column) {
    across[column] = windows_over(shared_shape, column, shared_shape.kernel_w, shared_shape.out_w);
  }
  const int64_t work = int64_t{3} * shared_shape.in_w * shared_shape.channels;
  parallel_for(context, int64_t{shared_shape.batch} * shared_shape.in_h, work,
               [&](int64_t begin, int64_t end) {
                 const PoolShape shape = shared_shape;
                 const Term term = shared_term;
                 for (int64_t line = begin; line < end; ++line) {
                   const int row = static_cast<int>(line % shape.in_h);
                   const int64_t first_out_line = line / shape.in_h * shape.out_h;
                   const Range rows = windows_over(shape, row, shape.kernel_h, shape.out_h);
                   for (int column = 0; column < shape.in_w; ++column) {
                     const Range columns = across[column];
                     float* pixel = dx + (line * shape.in_w + column) * shape.channels;
                     for_each_vector(0, shape.channels, [&](int64_t channel, auto lanes) {
                       Vec sum = zeros();
                       for (int64_t out_row = rows.begin; out_row < rows.end; ++out_row) {
                         const int64_t tap_row = row + shape.padding - out_row * shape.stride;
                         for (int64_t out_column = columns.begin; out_column < columns.end; ++out_column) {
                           const int64_t tap =
                               tap_row * shape.kernel_w + column + shape.padding - out_column * shape.stride;
                           const int64_t window = (first_out_line + out_row) * shape.out_w + out_column;
                           sum += term(window * shape.channels + channel, static_cast<int>(tap), lanes);
                         }
                       }
                       lanes.store(sum, pixel + channel);
                     });
                   }
                 }
               });
}

void max_pool(const Context& context, const PoolShape& pool, const float* x, float* y, uint8_t* winners) {
  for_each_window(
      context, pool, [=](const PoolShape& shape, Patch patch, int64_t channel, int64_t i, auto lanes) {
        Vec best = hn::Neg(hn::Inf(kFloats));
        IntVec winner = hn::Set(kInts, patch.first_tap);
        for (int row = 0; row < patch.height; ++row) {
          const float* line = x + patch.first + int64_t{row} * shape.in_w * shape.channels + channel;
          for (int column = 0; column < patch.width; ++column) {
            const Vec value = lanes.load(line + column * shape.channels);
            const Mask wins = hn::Or(value > best, hn::IsNaN(value));
            const int tap = patch.first_tap + row * shape.kernel_w + column;
            best = hn::IfThenElse(wins, value, best);
            winner = hn::IfThenElse(hn::RebindMask(kInts, wins), hn::Set(kInts, tap), winner);
          }
        }
        lanes.store(best, y + i);
        if (winners != nullptr) store_bytes(winner, winners + i, lanes);
      });
}

void max_pool_backward(const Context& context, const PoolShape& pool, const float* dy, const uint8_t* winners,
                       float* dx) {
  gather_from_windows(context, pool, dx, [=](int64_t i, int tap, auto lanes) {
    const Mask won = hn::RebindMask(kFloats, load_bytes(winners + i, lanes) == hn::Set(kInts, tap));
    return hn::IfThenElseZero(won, lanes.load(dy + i));
  });
}

float inverse_area(const Window& window) {
  return 1.0F / static_cast<float>(window.kernel_h * window.kernel_w);
}

void average_pool(const Context& context, const PoolShape& pool, const float* x, float* y) {
  const float scale = inverse_area(pool);
  for_each_window(
      context, pool, [=](const PoolShape& shape, Patch patch, int64_t channel, int64_t i, auto lanes) {
        Vec sum = zeros();
        for (int row = 0; row < patch.height; ++row) {
          const float* line = x + patch.first + int64_t{row} * shape.in_w * shape.channels + channel;
          Vec row_sum = zeros();
          for (int column = 0; column < patch.width; ++column)
            row_sum += lanes.load(line + column * shape.channels);
          sum += row_sum;
        }
        lanes.store(sum * splat(scale), y + i);
      });
}

void average_pool_backward(const Context& context, const PoolShape& pool, const float* dy, float* dx) {
  const float scale = inverse_area(pool);
  gather_from_windows(context, pool, dx,
                      [=](int64_t i, int /*tap*/, auto lanes) { return lanes.load(dy + i) * splat(scale); });
}

}  // namespace
}  // namespace ringlet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ringlet::cpu::kernels {
RINGLET_EXPORT_KERNEL(max_pool);
RINGLET_EXPORT_KERNEL(max_pool_backward);
RINGLET_EXPORT_KERNEL(average_pool);
RINGLET_EXPORT_KERNEL(average_pool_backward);
}  // namespace ringlet::cpu::kernels
#endif
