// Convolutions, pooling and resampling, with the options that the public ops lack. A signal is a picture of
// one row.
#include <ringlet/layers/exported/operators.hpp>

#include <cmath>

#include <ringlet/core/ops/common.hpp>

namespace ringlet::exported::aten {
namespace {

// The arguments of an operator over one or two dimensions, as those of one over two.
struct Planar {
  const Call& c;
  int dimensions;

  Tensor picture(const Tensor& x) const {
    if (x.shape().rank() != dimensions + 2) fail("{} needs {} dimensions", x.shape().str(), dimensions + 2);
    return dimensions == 1 ? unsqueeze(x, 2) : x;
  }
  Tensor result(const Tensor& y) const { return dimensions == 1 ? ringlet::squeeze(y, 2) : y; }
  Pair steps(Call::Name name, Pair usual = 1) const {
    return dimensions == 1 ? c.pair(name, usual, 1) : c.pair(name, usual);
  }
  Pair margin(Call::Name name) const { return dimensions == 1 ? c.pair(name, 0, 0) : c.pair(name, 0); }
  ConvOptions convolution(Pair padding) const {
    return {steps("stride"), padding, static_cast<int>(c.integer("groups", 1)), steps("dilation")};
  }
  PoolOptions pool() const {
    const Pair kernel = steps("kernel_size"), stride = steps("stride", kernel);
    if (std::min(stride.height, stride.width) < 1) fail("a stride of {} is impossible", str(stride));
    return {kernel, stride, margin("padding")};
  }
};

// As `pad` takes them: the columns and rows behind the picture that ceil_mode's last windows reach into.
std::vector<int64_t> overhang(const Call& c, const Tensor& x, const PoolOptions& options) {
  const auto along = [&](int dim, int Pair::* axis) -> int64_t {
    const int64_t stride = options.stride.*axis, padding = options.padding.*axis;
    const int64_t room = x.size(dim) + 2 * padding - options.kernel.*axis;
    const int64_t last_start = (room + stride - 1) / stride * stride;
    return c.flag("ceil_mode") && last_start < x.size(dim) + padding ? last_start - room : 0;
  };
  return {0, along(3, &Pair::width), 0, along(2, &Pair::height)};
}

// Keys's cubic, with PyTorch's coefficient.
Tensor cubic(const Tensor& distance) {
  constexpr float a = -0.75F;
  const Tensor d = abs(distance);
  return where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, ((a * d - 5 * a) * d + 8 * a) * d - 4 * a);
}

Tensor resample_bicubic(const Tensor& x, int dim, int64_t out, double factor, bool align_corners) {
  const int64_t in = x.size(dim);
  const auto ratio = [](int64_t a, int64_t b) {
    return static_cast<float>(a) / static_cast<float>(std::max<int64_t>(b, 1));
  };
  const float step = factor > 0 ? static_cast<float>(1 / factor) : ratio(in, out);
  const Tensor places =
      align_corners ? arange(out) * ratio(in - 1, out - 1) : (arange(out) + 0.5F) * step - 0.5F;
  Tensor weights = zeros({in, out});
  for (int tap = -1; tap <= 2; ++tap) {
    const Tensor source = floor(places) + tap;
    const Tensor is_source =
        unsqueeze(arange(in), 1) == ringlet::clamp(source, 0, static_cast<double>(in - 1));
    weights = multiply_add(is_source, cubic(places - source), weights);
  }
  return transpose(matmul(transpose(x, dim, 3), weights), dim, 3);
}

}  // namespace

Tensor convolution(const Call& c, int dimensions) {
  const Planar planar{c, dimensions};
  Tensor x = planar.picture(c.self());
  const Tensor weight = planar.picture(c.tensor("weight"));
  const bool is_named = c.value("padding").as<std::string>() != nullptr;
  ConvOptions options = planar.convolution(is_named ? 0 : planar.margin("padding"));
  if (is_named && c.text("padding") == "same") {
    const int64_t down = (weight.size(2) - 1) * options.dilation.height;
    const int64_t across = (weight.size(3) - 1) * options.dilation.width;
    options.padding = {static_cast<int>(down / 2), static_cast<int>(across / 2)};
    x = ringlet::pad(x, {0, across % 2, 0, down % 2});
  }
  return planar.result(conv2d(x, weight, c.optional("bias"), options, fused_activation(c)));
}

Tensor transposed_convolution(const Call& c, int dimensions) {
  const Planar planar{c, dimensions};
  return planar.result(conv_transpose2d(planar.picture(c.self()), planar.picture(c.tensor("weight")),
                                        c.optional("bias"), planar.convolution(planar.margin("padding")),
                                        planar.margin("output_padding")));
}

Tensor max_pool(const Call& c, int dimensions) {
  const Planar planar{c, dimensions};
  if (planar.steps("dilation") != 1) fail("dilation is not supported");
  const Tensor x = planar.picture(c.self());
  const PoolOptions options = planar.pool();
  return planar.result(
      max_pool2d(ringlet::pad(x, overhang(c, x, options), Padding::constant, -HUGE_VALF), options));
}

// The public op divides by the whole window. Pooling ones tells which share of each window should count.
Tensor avg_pool(const Call& c, int dimensions) {
  const Planar planar{c, dimensions};
  const Tensor x = planar.picture(c.self());
  const PoolOptions options = planar.pool();
  const std::vector<int64_t> extra = overhang(c, x, options);
  const Tensor y = avg_pool2d(ringlet::pad(x, extra), options);
  const bool counts_padding = c.flag("count_include_pad", true) || options.padding == 0;
  if (c.has("divisor_override"))
    return planar.result(y *
                         (1.0 * options.kernel.height * options.kernel.width / c.real("divisor_override")));
  if (counts_padding && std::ranges::max(extra) == 0) return planar.result(y);

  const Pair counted = counts_padding ? options.padding : 0;
  const Tensor cells =
      ones({1, 1, x.size(2) + 2 * int64_t{counted.height}, x.size(3) + 2 * int64_t{counted.width}});
  const PoolOptions over_cells{options.kernel, options.stride, counts_padding ? 0 : options.padding};
  return planar.result(y / avg_pool2d(ringlet::pad(cells, extra), over_cells));
}

Tensor im2col(const Call& c) {
  const Pair kernel = c.pair("kernel_size", 1), stride = c.pair("stride", 1),
             dilation = c.pair("dilation", 1);
  const auto [down, across] = c.pair("padding", 0);
  const Tensor x = ringlet::pad(Planar{c, 2}.picture(c.self()), {across, across, down, down});
  const Tensor rows = unfold(x, 2, kernel.height, stride.height, dilation.height);
  const Tensor windows = unfold(rows, 3, kernel.width, stride.width, dilation.width);
  return flatten(flatten(permute(windows, {0, 1, 4, 5, 2, 3}), 4), 1, 3);
}

// A transposed convolution adds overlapping windows up. Its filters here only put each value in its cell.
Tensor col2im(const Call& c) {
  const Pair size = c.pair("output_size", 0), kernel = c.pair("kernel_size", 1);
  const ConvOptions options{c.pair("stride", 1), c.pair("padding", 0), 1, c.pair("dilation", 1)};
  const Window window = window_over("col2im", {1, 1, size.height, size.width}, kernel, options.stride,
                                    options.padding, options.dilation);
  const auto unreached = [&](int Pair::* axis) {
    return (size.*axis + 2 * options.padding.*axis - (kernel.*axis - 1) * options.dilation.*axis - 1) %
           options.stride.*axis;
  };
  const Tensor x = c.self();
  const int64_t cells = int64_t{kernel.height} * kernel.width, channels = x.size(1) / cells;
  const Tensor y = conv_transpose2d(reshape(x, {x.size(0) * channels, cells, window.out_h, window.out_w}),
                                    reshape(eye(cells, cells), {cells, 1, kernel.height, kernel.width}), {},
                                    options, {unreached(&Pair::height), unreached(&Pair::width)});
  return reshape(y, {x.size(0), channels, size.height, size.width});
}

Tensor upsample(const Call& c, Resampling mode) {
  const std::vector<double> factors = c.reals("scale_factors");
  const double factor = factors.empty() ? 0 : factors.front();
  if (!factors.empty() && !(factors.back() == factor && factor > 0 && factor < 1e6))
    fail("scale factors of {} and {} are not supported; give a size", factor, factors.back());
  return interpolate(c.self(), {c.pair("output_size", 0), factor, mode, c.flag("align_corners")});
}

Tensor upsample_bicubic(const Call& c) {
  std::vector<double> factors = c.ignoring("output_size").reals("scale_factors");
  factors.resize(2);
  Tensor x = Planar{c, 2}.picture(c.self());
  for (const int dim : {3, 2})
    x = resample_bicubic(x, dim, c.recorded_result().example.at(dim), factors[dim - 2],
                         c.flag("align_corners"));
  return x;
}

}  // namespace ringlet::exported::aten
