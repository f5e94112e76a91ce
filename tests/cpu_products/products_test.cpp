// The CPU's products, on shapes that cross their block boundaries, on each instruction set and 1 to 3
// threads.
//
// The operands are small integers. Every sum of their products is exact in any order, so the results must
// equal the reference, and one term too many or too few cannot hide in a tolerance.
#include <doctest/doctest.h>

#include <cmath>
#include <functional>
#include <limits>
#include <random>

#include <ringlet/cpu/backend.hpp>
#include <ringlet/cpu/products/conv_passes.hpp>
#include <ringlet/cpu/products/products.hpp>
#include <ringlet/cpu/products/skip_zeros.hpp>

namespace ringlet::cpu {
namespace {

using Values = std::vector<float>;
using Kernel = std::function<void(const Context& context, float* out)>;

int pick(int least, int most) {
  static std::minstd_rand generator(7);
  return least + static_cast<int>(generator() % (most - least + 1));
}

Values integers(int64_t count) {
  Values values(count);
  for (float& value : values) value = static_cast<float>(pick(-3, 3));
  return values;
}

Backend& memory() {
  static const std::unique_ptr<Backend> backend = make_backend({});
  return *backend;
}

// The output starts as NaN, and has a margin on both sides that must stay so.
void check_everywhere(const Values& expected, const Kernel& kernel, float tolerance = 0) {
  constexpr size_t kMargin = 67;
  for (const std::string& set : instruction_sets()) {
    use_instruction_set(set);
    for (int threads = 1; threads <= 3; ++threads) {
      Values out(expected.size() + 2 * kMargin, std::numeric_limits<float>::quiet_NaN());
      kernel({memory(), threads}, out.data() + kMargin);
      int wrong = 0, trampled = 0;
      const float *got = out.data() + kMargin, *want = expected.data();
      for (size_t i = 0, count = expected.size(); i < count; ++i) {
        if (got[i] != want[i] && !(std::abs(got[i] - want[i]) <= tolerance)) ++wrong;
      }
      for (size_t i = 0; i < kMargin; ++i)
        trampled += !std::isnan(out[i]) || !std::isnan(got[expected.size() + i]);
      INFO(set, " on ", threads, " threads");
      CHECK(wrong == 0);
      CHECK(trampled == 0);
    }
  }
  use_instruction_set(instruction_sets().front());
}

Values plain_product(const Gemm& args) {
  Values product(args.m * args.n);
  const int64_t a_step = args.transpose_a ? args.m : 1, b_step = args.transpose_b ? 1 : args.n;
  for (int64_t i = 0; i < args.m; ++i) {
    for (int64_t j = 0; j < args.n; ++j) {
      const int64_t a = args.transpose_a ? i : i * args.k, b = args.transpose_b ? j * args.k : j;
      float sum = 0;
      for (int64_t k = 0; k < args.k; ++k) sum += args.a[a + k * a_step] * args.b[b + k * b_step];
      product[i * args.n + j] = sum;
    }
  }
  return product;
}

// Checks the bare product, then each way of finishing it.
void check_gemm(int m, int n, int k, bool transpose_a, bool transpose_b, decltype(gemm)* multiply = gemm) {
  INFO(m, " x ", n, " x ", k, ", transposed: ", transpose_a, " and ", transpose_b);
  const Values a = integers(m * k), b = integers(k * n), bias = integers(n), addend = integers(m * n);
  const Gemm bare{m, n, k, a.data(), transpose_a, b.data(), transpose_b};
  const Values product = plain_product(bare);

  enum class Addend { none, apart, in_place };
  const auto check_finish = [&](bool has_bias, Activation activation, Addend added) {
    Values expected = product;
    for (size_t i = 0; i < expected.size(); ++i) {
      if (has_bias) expected[i] += bias[i % n];
      if (activation == Activation::relu) expected[i] = std::max(expected[i], 0.0F);
      if (activation == Activation::sigmoid) expected[i] = 1 / (1 + std::exp(-expected[i]));
      if (added != Addend::none) expected[i] += addend[i];
    }
    const Kernel kernel = [&](const Context& context, float* out) {
      Gemm args = bare;
      args.c = out;
      args.activation = activation;
      if (has_bias) args.bias = bias.data();
      if (added == Addend::apart) args.addend = addend.data();
      if (added == Addend::in_place)
        args.addend = std::copy(addend.begin(), addend.end(), out) - addend.size();
      multiply(context, args);
    };
    check_everywhere(expected, kernel, activation == Activation::sigmoid ? 1e-6F : 0);
  };
  check_finish(false, Activation::none, Addend::none);
  check_finish(true, Activation::relu, Addend::none);
  check_finish(true, Activation::none, Addend::in_place);
  check_finish(true, pick(0, 1) == 0 ? Activation::relu : Activation::sigmoid, Addend::apart);
}

struct ConvCase {
  int batch, height, width, inputs, outputs, kernel_h, kernel_w, stride, padding, groups;
};

ConvShape shape_of(const ConvCase& c) {
  const int out_h = (c.height + 2 * c.padding - c.kernel_h) / c.stride + 1;
  const int out_w = (c.width + 2 * c.padding - c.kernel_w) / c.stride + 1;
  return {{c.batch, c.height, c.width, out_h, out_w, c.kernel_h, c.kernel_w, c.stride, c.padding},
          c.inputs,
          c.outputs,
          c.groups};
}

// Calls body(x's offset, the weight's offset, y's offset) for each tap of each output, at its first input
// channel.
void for_each_tap(const ConvShape& s, const std::function<void(int, int, int)>& body) {
  const int inputs = s.in_channels / s.groups, outputs = s.out_channels / s.groups,
            taps = s.kernel_h * s.kernel_w;
  for (int pixel = 0; pixel < s.batch * s.out_h * s.out_w; ++pixel) {
    for (int tap = 0; tap < taps; ++tap) {
      const int row = pixel / s.out_w % s.out_h * s.stride - s.padding + tap / s.kernel_w;
      const int column = pixel % s.out_w * s.stride - s.padding + tap % s.kernel_w;
      if (row < 0 || row >= s.in_h || column < 0 || column >= s.in_w) continue;
      const int source = (pixel / (s.out_h * s.out_w) * s.in_h + row) * s.in_w + column;
      for (int out = 0; out < s.out_channels; ++out) {
        body(source * s.in_channels + out / outputs * inputs, (out * taps + tap) * inputs,
             pixel * s.out_channels + out);
      }
    }
  }
}

void check_conv(const ConvCase& c) {
  INFO(c.batch, " x ", c.height, " x ", c.width, ", ", c.inputs, " to ", c.outputs, " channels, kernel ",
       c.kernel_h, " x ", c.kernel_w, ", stride ", c.stride, ", padding ", c.padding, ", groups ", c.groups);
  const ConvShape s = shape_of(c);
  const int inputs = c.inputs / c.groups;
  const Values x = integers(c.batch * c.height * c.width * c.inputs), bias = integers(c.outputs);
  const Values weight = integers(c.outputs * c.kernel_h * c.kernel_w * inputs);
  const Values dy = integers(c.batch * s.out_h * s.out_w * c.outputs);
  Values y(dy.size()), dx(x.size()), dweight(weight.size());
  for_each_tap(s, [&](int in_x, int in_weight, int in_y) {
    const float *x_at = &x[in_x], *weight_at = &weight[in_weight], gradient = dy[in_y];
    float *dx_at = &dx[in_x], *dweight_at = &dweight[in_weight], &sum = y[in_y];
    for (int i = 0; i < inputs; ++i) {
      sum += x_at[i] * weight_at[i];
      dx_at[i] += gradient * weight_at[i];
      dweight_at[i] += gradient * x_at[i];
    }
  });

  check_everywhere(y, [&](const Context& context, float* out) {
    conv(context, s, x.data(), weight.data(), nullptr, Activation::none, out);
  });
  for (size_t i = 0; i < y.size(); ++i) y[i] = std::max(y[i] + bias[i % c.outputs], 0.0F);
  check_everywhere(y, [&](const Context& context, float* out) {
    conv(context, s, x.data(), weight.data(), bias.data(), Activation::relu, out);
  });
  check_everywhere(dx, [&](const Context& context, float* out) {
    conv_backward_data(context, s, dy.data(), weight.data(), out);
  });
  check_everywhere(dweight, [&](const Context& context, float* out) {
    conv_backward_weight(context, s, x.data(), dy.data(), out);
  });
}

TEST_CASE("gemm: every size of tile") {
  for (int m = 1; m <= 7; ++m) {
    for (const int n : {1, 8, 15, 16, 17, 40, 48, 63, 65}) check_gemm(m, n, pick(1, 9), false, false);
  }
}

TEST_CASE("gemm: random and empty shapes, by hand and by Eigen") {
  for (const auto multiply : {gemm, vendor_gemm}) {
    for (int i = 0; i < 16; ++i)
      check_gemm(pick(1, 70), pick(1, 90), pick(1, 130), i % 2 == 1, i % 4 >= 2, multiply);
    for (int i = 0; i < 4; ++i) {
      check_gemm(0, 5, 3, i % 2 == 1, i >= 2, multiply);
      check_gemm(5, 0, 3, i % 2 == 1, i >= 2, multiply);
      check_gemm(7, 19, 0, i % 2 == 1, i >= 2, multiply);
    }
    check_gemm(50, 150, 140, true, false, multiply);
    check_gemm(150, 50, 140, false, true, multiply);
  }
}

TEST_CASE("gemm: several blocks of columns and of depth") {
  check_gemm(43, 301, 1030, false, false);
  check_gemm(43, 301, 790, false, true);
  check_gemm(500, 40, 100, false, true);
}

TEST_CASE("gemm: a transposed a is packed, in several blocks") {
  check_gemm(131, 150, 530, true, false);
  check_gemm(2101, 70, 35, true, true);
  check_gemm(200, 300, 20, true, false);
}

TEST_CASE("gemm: rows of a that would share cache sets are packed") {
  check_gemm(41, 530, 1024, false, false);
  check_gemm(38, 260, 2048, false, true);
}

TEST_CASE("gemm: few rows") {
  check_gemm(11, 333, 170, false, false);
  check_gemm(20, 333, 170, false, false);
  check_gemm(1, 2100, 100, false, false);
}

TEST_CASE("gemm: threads split a long sum") {
  check_gemm(24, 20, 9001, true, false);
  check_gemm(10, 200, 1500, false, false);
}

TEST_CASE("gemm: dot products") {
  check_gemm(19, 101, 1100, false, true);
  check_gemm(301, 10, 787, false, true);
  for (int m = 1; m <= 5; ++m) check_gemm(m, 7, 64 + m, false, true);
}

TEST_CASE("gemm: blank areas are skipped, unless they meet an infinity") {
  for (int i = 0; i < 8; ++i) {
    const bool transpose_a = i % 2 == 1, transpose_b = i % 4 >= 2;
    const int m = pick(64, 150), n = pick(64, 150), k = i < 4 ? pick(64, 200) : pick(800, 1024);
    INFO(m, " x ", n, " x ", k, ", transposed: ", transpose_a, " and ", transpose_b);
    Values a = integers(m * k), b = integers(k * n), c(m * n);
    const Values bias = integers(n);
    Values &sparse = transpose_a ? b : a, &dense = transpose_a ? a : b;
    // Values are few, so a strip often hangs on a single one. One end has none.
    for (size_t at = 0; at < sparse.size(); ++at) {
      if (pick(0, 15) != 0 || at < sparse.size() / 8) sparse[at] = 0;
    }
    Gemm args{m, n, k, a.data(), transpose_a, b.data(), transpose_b, c.data()};
    Values expected = plain_product(args);
    if (!transpose_a) args.bias = bias.data();
    if (i % 3 == 0) args.activation = Activation::relu;
    for (size_t at = 0; at < expected.size(); ++at) {
      if (!transpose_a) expected[at] += bias[at % n];
      if (i % 3 == 0) expected[at] = std::max(expected[at], 0.0F);
    }
    check_everywhere(expected, [&](const Context& context, float* out) {
      Gemm own = args;
      own.c = out;
      CHECK(gemm_by_skipping_zeros(context, own));
    });

    dense[0] = std::numeric_limits<float>::infinity();
    gemm({memory(), 2}, args);
    CHECK(std::isnan(c[0]));
  }
}

TEST_CASE("conv: random windows and groups") {
  for (int i = 0; i < 90; ++i) {
    const int kernel_h = pick(1, 5), kernel_w = pick(1, 5), padding = pick(0, 3);
    const int height = std::max(pick(1, 9), kernel_h - 2 * padding),
              width = std::max(pick(1, 9), kernel_w - 2 * padding);
    const bool depthwise = i % 3 == 0;
    const int groups = depthwise ? pick(1, 40) : pick(1, 3);
    const int inputs = groups * (depthwise ? 1 : pick(1, 19)),
              outputs = groups * (depthwise ? 1 : pick(1, 19));
    check_conv({pick(0, 4), height, width, inputs, outputs, kernel_h, kernel_w, pick(1, 4), padding, groups});
  }
}

TEST_CASE("conv: several blocks of channels") {
  check_conv({2, 2, 2, 340, 70, 3, 3, 1, 1, 1});
  check_conv({2, 2, 2, 70, 384, 3, 3, 1, 1, 1});
  check_conv({7, 1, 1, 130, 384, 3, 3, 1, 1, 1});
}

TEST_CASE("conv: several bands, which may start inside an image") {
  check_conv({1, 131, 97, 1, 20, 3, 3, 1, 1, 1});
  check_conv({13, 28, 28, 1, 64, 7, 7, 2, 3, 1});
  check_conv({1, 90, 75, 24, 24, 3, 3, 1, 1, 24});
  check_conv({29, 8, 8, 200, 200, 3, 3, 2, 1, 200});
}

TEST_CASE("conv: Winograd's, on odd sizes and with every padding") {
  for (const ConvCase& c :
       {ConvCase{5, 14, 14, 32, 64, 3, 3, 1, 1, 1}, ConvCase{3, 15, 21, 45, 35, 3, 3, 1, 0, 1},
        ConvCase{2, 19, 16, 33, 70, 3, 3, 1, 2, 1}, ConvCase{1, 22, 15, 130, 41, 3, 3, 1, 1, 1}}) {
    for (int threads = 1; threads <= 3; ++threads) CHECK(winograd_pays({memory(), threads}, shape_of(c)));
    check_conv(c);
  }
}

TEST_CASE("conv: pointwise") {
  check_conv({5, 16, 16, 24, 48, 1, 1, 1, 0, 1});
  check_conv({0, 4, 4, 24, 48, 1, 1, 1, 0, 1});
  check_conv({5, 7, 7, 24, 48, 1, 1, 2, 0, 1});
}

TEST_CASE("a weight gradient's long sum stays accurate") {
  // Added one by one in float, these 102,400 terms would be off by a thousandth.
  for (const ConvCase& c :
       {ConvCase{100, 34, 34, 1, 2, 3, 3, 1, 0, 1}, ConvCase{100, 34, 34, 2, 2, 3, 3, 1, 0, 2},
        ConvCase{100, 32, 32, 2, 2, 1, 1, 1, 0, 1}}) {
    const ConvShape s = shape_of(c);
    const Values x(c.batch * c.height * c.width * c.inputs, 1.0F), dy(102400 * c.outputs, 0.1F);
    const Values expected(c.outputs * c.kernel_h * c.kernel_w * c.inputs / c.groups, 10240.0F);
    const Kernel kernel = [&](const Context& context, float* out) {
      conv_backward_weight(context, s, x.data(), dy.data(), out);
    };
    check_everywhere(expected, kernel, 10240 * 2e-5F);
  }
}

}  // namespace
}  // namespace ringlet::cpu
