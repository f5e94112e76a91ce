// The passes of a convolution, on shapes that cross their block boundaries.
#include "checks.hpp"

#include <ringlet/cpu/products/conv_passes.hpp>

namespace ringlet::cpu {
namespace {

// From `least` to 1.
Values reals(int64_t count, int least) {
  constexpr int kSteps = 1000003;
  Values values(count);
  for (float& value : values) value = static_cast<float>(pick(least * kSteps, kSteps)) / kSteps;
  return values;
}

double distance(const Values& got, const std::vector<double>& exact) {
  double squares = 0;
  for (size_t i = 0; i < got.size(); ++i) squares += (got[i] - exact[i]) * (got[i] - exact[i]);
  return std::sqrt(squares);
}

struct ConvCase {
  int batch, height, width, inputs, outputs, kernel_h, kernel_w;
  Pair stride, padding;
  int groups;
  Pair dilation = 1;
};

ConvShape shape_of(const ConvCase& c) {
  const int out_h =
      (c.height + 2 * c.padding.height - (c.kernel_h - 1) * c.dilation.height - 1) / c.stride.height + 1;
  const int out_w =
      (c.width + 2 * c.padding.width - (c.kernel_w - 1) * c.dilation.width - 1) / c.stride.width + 1;
  return {{c.batch, c.height, c.width, out_h, out_w, c.kernel_h, c.kernel_w, c.stride, c.padding, c.dilation},
          c.inputs,
          c.outputs,
          c.groups};
}

// Calls body(the offsets in x, the weight and y) for each tap of each output, at its first input channel.
void for_each_tap(const ConvShape& s, const std::function<void(int, int, int)>& body) {
  const int inputs = s.in_channels / s.groups, outputs = s.out_channels / s.groups,
            taps = s.kernel_h * s.kernel_w;
  for (int pixel = 0; pixel < s.batch * s.out_h * s.out_w; ++pixel) {
    for (int tap = 0; tap < taps; ++tap) {
      const int row = pixel / s.out_w % s.out_h * s.stride.height - s.padding.height +
                      tap / s.kernel_w * s.dilation.height;
      const int column =
          pixel % s.out_w * s.stride.width - s.padding.width + tap % s.kernel_w * s.dilation.width;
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
       c.kernel_h, " x ", c.kernel_w, ", stride ", c.stride.height, " x ", c.stride.width, ", padding ",
       c.padding.height, " x ", c.padding.width, ", dilation ", c.dilation.height, " x ", c.dilation.width,
       ", groups ", c.groups);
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

TEST_CASE("conv: random windows and groups") {
  for (int i = 0; i < 200; ++i) {
    const bool flat = i % 5 == 0;
    const int kernel_h = flat ? 1 : pick(1, 5), kernel_w = pick(1, 5);
    const Pair padding{flat ? 0 : pick(0, 4), pick(0, 4)}, stride{pick(1, 4), pick(1, 4)};
    const Pair dilation = i % 2 == 0 ? 1 : Pair{pick(1, 4), pick(1, 4)};
    const int height =
        flat ? 1 : std::max((kernel_h - 1) * dilation.height - 2 * padding.height, 0) + pick(1, 7);
    const int width = std::max((kernel_w - 1) * dilation.width - 2 * padding.width, 0) + pick(1, 7);
    const bool depthwise = i % 3 == 0;
    const int groups = depthwise ? pick(1, 40) : pick(1, 3);
    const int inputs = groups * (depthwise ? 1 : pick(1, 19)),
              outputs = groups * (depthwise ? 1 : pick(1, 19));
    check_conv(
        {pick(0, 4), height, width, inputs, outputs, kernel_h, kernel_w, stride, padding, groups, dilation});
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
  check_conv({1, 1, 3001, 12, 12, 1, 3, 1, {0, 4}, 1, 4});
  check_conv({29, 8, 8, 200, 200, 3, 3, 2, 1, 200});
}

TEST_CASE("conv: Winograd's, on odd sizes and with every padding") {
  for (const ConvCase& c :
       {ConvCase{5, 14, 14, 32, 64, 3, 3, 1, 1, 1}, ConvCase{3, 15, 21, 45, 35, 3, 3, 1, 0, 1},
        ConvCase{2, 19, 16, 33, 70, 3, 3, 1, 2, 1}, ConvCase{1, 22, 15, 130, 41, 3, 3, 1, 1, 1}}) {
    CHECK(winograd_pays({memory(), 2}, shape_of(c)));
    check_conv(c);
  }
}

TEST_CASE("conv: Winograd's rounds about as little as the plain sum") {
  const ConvShape s = shape_of({2, 14, 14, 32, 64, 3, 3, 1, 1, 1});
  // Positive inputs, as after a ReLU, make the transform's differences cancel.
  const Values x = reals(2 * 14 * 14 * 32, 0), weight = reals(64 * 9 * 32, -1),
               dy = reals(2 * 14 * 14 * 64, -1);
  std::vector<double> y(dy.size()), dweight(weight.size());
  for_each_tap(s, [&](int in_x, int in_weight, int in_y) {
    for (int i = 0; i < s.in_channels; ++i) {
      y[in_y] += double{x[in_x + i]} * weight[in_weight + i];
      dweight[in_weight + i] += double{x[in_x + i]} * dy[in_y];
    }
  });
  const Context context{memory(), 1};
  const auto output_error = [&](decltype(filter_dense)* filter) {
    Values got(y.size());
    filter(context, s, {false, x.data(), weight.data(), nullptr, false, got.data()});
    return distance(got, y);
  };
  const auto gradient_error = [&](decltype(dense_weight_gradient)* gradient) {
    Values got(dweight.size());
    gradient(context, s, x.data(), dy.data(), got.data());
    return distance(got, dweight);
  };
  CHECK(output_error(filter_winograd) < 1.5 * output_error(filter_dense));
  CHECK(gradient_error(winograd_weight_gradient) < 1.5 * gradient_error(dense_weight_gradient));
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
