// Signals as pictures of one row, and resampling as weighted picks along each axis.
#include <ringlet/layers/functional.hpp>

#include <cmath>

#include <ringlet/core/error.hpp>

namespace ringlet {
namespace {

void require_rank(const char* op, const Tensor& x, int rank) {
  if (x.shape().rank() == rank && x.size(-1) > 0 && (rank == 3 || x.size(-2) > 0)) return;
  fail("{}: {} is not [batch, channels, {}]", op, x.shape().str(), rank == 3 ? "length" : "height, width");
}

Tensor as_picture(const char* op, const Tensor& x) {
  require_rank(op, x, 3);
  return unsqueeze(x, 2);
}

Pair along_row(Pair option, int across_rows) {
  if (option.height != option.width)
    fail("an option of one dimension cannot be {}×{}", option.height, option.width);
  return {across_rows, option.width};
}

ConvOptions along_row(const ConvOptions& options) {
  return {along_row(options.stride, 1), along_row(options.padding, 0), options.groups,
          along_row(options.dilation, 1)};
}

PoolOptions along_row(const PoolOptions& options) {
  const Pair stride = options.stride == 0 ? options.kernel : options.stride;
  return {along_row(options.kernel, 1), along_row(stride, 1), along_row(options.padding, 0)};
}

// A list, shaped to broadcast along `dim` of a picture.
Tensor along(int dim, const Tensor& list) { return dim == 2 ? unsqueeze(list, 1) : list; }

// Window i covers [floor(i · in / out), ceil((i + 1) · in / out)). Shorter ones repeat their last element.
Tensor adaptive_pool(const char* op, const Tensor& x, int dim, int64_t out, bool takes_maximum) {
  const int64_t in = x.size(dim);
  if (out < 1) fail("{}: {} cannot be pooled to a size of {}", op, x.shape().str(), out);
  if (in == out) return x;
  Dims windowed = x.shape().with(dim, out);
  if (in % out == 0) {
    windowed.insert(dim + 1, in / out);
    return takes_maximum ? amax(reshape(x, windowed), dim + 1) : mean(reshape(x, windowed), dim + 1);
  }
  const auto divisor = static_cast<float>(out);
  const Tensor first = unsqueeze(floor(arange(0, in * out, in) / divisor), 1);
  const Tensor end = unsqueeze(floor(arange(in + out - 1, in * out + in + out - 1, in) / divisor), 1);
  const Tensor places = first + arange(in / out + 2);
  windowed.insert(dim + 1, places.size(1));
  const Tensor taps =
      reshape(index_select(x, dim, to(flatten(minimum(places, end - 1), 0), DType::i32)), windowed);
  const Tensor inside = dim == 2 ? unsqueeze(places < end, 2) : places < end;
  if (takes_maximum) return amax(where(inside, taps, -std::numeric_limits<float>::infinity()), dim + 1);
  return sum(where(inside, taps, 0), dim + 1) / along(dim, flatten(end - first, 0));
}

// The arithmetic of the positions is PyTorch's, in float32.
Tensor resample(const Tensor& x, int dim, int64_t out, const InterpolateOptions& options) {
  const int64_t in = x.size(dim);
  if (out < 1) fail("interpolate: {} cannot be resized to {}", x.shape().str(), out);
  if (in == out) return x;
  const float step = options.scale_factor > 0 ? static_cast<float>(1 / options.scale_factor)
                                              : static_cast<float>(in) / static_cast<float>(out);
  const auto picked = [&](const Tensor& places) {
    return index_select(x, dim, minimum(to(places, DType::i32), in - 1));
  };
  if (options.mode == Resampling::nearest) return picked(arange(out) * step);

  const float corner_step = out > 1 ? static_cast<float>(in - 1) / static_cast<float>(out - 1) : 0;
  const Tensor places =
      options.align_corners ? arange(out) * corner_step : relu((arange(out) + 0.5F) * step - 0.5F);
  const Tensor weight = along(dim, places - floor(places));
  return multiply_add(picked(floor(places) + 1), weight, picked(places) * (1 - weight));
}

}  // namespace

Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias, const ConvOptions& options) {
  if (x.shape().rank() != 3 || weight.shape().rank() != 3 || x.size(1) != weight.size(1) * options.groups) {
    fail("conv1d: input {} does not fit weight {} with groups = {}", x.shape().str(), weight.shape().str(),
         options.groups);
  }
  return squeeze(conv2d(as_picture("conv1d", x), as_picture("conv1d", weight), bias, along_row(options)), 2);
}

Tensor conv_transpose1d(const Tensor& x, const Tensor& weight, const Tensor& bias, const ConvOptions& options,
                        int output_padding) {
  const char* op = "conv_transpose1d";
  return squeeze(conv_transpose2d(as_picture(op, x), as_picture(op, weight), bias, along_row(options),
                                  {0, output_padding}),
                 2);
}

Tensor max_pool1d(const Tensor& x, const PoolOptions& options) {
  return squeeze(max_pool2d(as_picture("max_pool1d", x), along_row(options)), 2);
}

Tensor avg_pool1d(const Tensor& x, const PoolOptions& options) {
  return squeeze(avg_pool2d(as_picture("avg_pool1d", x), along_row(options)), 2);
}

Tensor adaptive_avg_pool1d(const Tensor& x, int size) {
  const char* op = "adaptive_avg_pool1d";
  return squeeze(adaptive_pool(op, as_picture(op, x), 3, size, false), 2);
}

Tensor adaptive_avg_pool2d(const Tensor& x, Pair size) {
  const char* op = "adaptive_avg_pool2d";
  require_rank(op, x, 4);
  if (size == 1) return mean(x, {2, 3}, true);
  return adaptive_pool(op, adaptive_pool(op, x, 2, size.height, false), 3, size.width, false);
}

Tensor adaptive_max_pool2d(const Tensor& x, Pair size) {
  const char* op = "adaptive_max_pool2d";
  require_rank(op, x, 4);
  return adaptive_pool(op, adaptive_pool(op, x, 2, size.height, true), 3, size.width, true);
}

Tensor global_average_pool(const Tensor& x) {
  require_rank("global_average_pool", x, 4);
  return x.size(2) * x.size(3) == 1 ? flatten(x) : mean(x, {2, 3});
}

Tensor interpolate(const Tensor& x, const InterpolateOptions& options) {
  require_rank("interpolate", x, 4);
  if ((options.size == 0) == (options.scale_factor == 0))
    fail("interpolate: give either a size or a scale factor");
  if (options.align_corners && options.mode == Resampling::nearest)
    fail("interpolate: nearest has no corners to align");
  const auto size = [&](int dim, int given) {
    return given != 0
               ? given
               : static_cast<int64_t>(std::floor(static_cast<double>(x.size(dim)) * options.scale_factor));
  };
  // The width goes first, since the pass over the larger picture then moves whole rows.
  return resample(resample(x, 3, size(3, options.size.width), options), 2, size(2, options.size.height),
                  options);
}

}  // namespace ringlet
