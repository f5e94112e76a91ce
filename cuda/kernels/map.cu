// The strided map: a formula of up to three inputs, each with strides of its own.
//
// Neighbouring threads take neighbours in the output, four each where all rows allow it. Memory sets the
// speed and all threads branch alike, so choosing the formula at run time costs nothing. An input that lies
// crosswise would cost a whole sector for each element, so it is turned round in shared memory first.
#include <optional>
#include <utility>

#include <ringlet/core/scratch.hpp>
#include <ringlet/core/strided_elements.hpp>
#include <ringlet/core/tensor.hpp>
#include <ringlet/cuda/kernels/kernels.hpp>
#include <ringlet/cuda/kernels/spread.cuh>
#include <ringlet/cuda/kernels/tiles/divisor.cuh>

namespace ringlet::RINGLET_GPU {
namespace {

constexpr int kMostDimensions = 8;

// Turns a thread's number into its place along each dimension, and that into each array's offset.
struct Walk {
  Divisor sizes[kMostDimensions];

  template <int Arrays>
  __device__ __forceinline__ void locate(const Map& args, int number, int64_t (&offsets)[Arrays]) const {
#pragma unroll
    for (int dim = 0; dim < kMostDimensions; ++dim) {
      if (dim == args.rank) return;
      const auto [rest, place] = sizes[dim].divide(number);
      number = rest;
#pragma unroll
      for (int k = 0; k < Arrays; ++k) offsets[k] += place * args.arrays[k].strides[dim];
    }
  }
};

// Makes a step along `dim` cover `unit` elements.
void coarsen(Map& args, int dim, int64_t unit) {
  args.sizes[dim] = ceil_div(args.sizes[dim], unit);
  for (Strided& array : args.arrays) array.strides[dim] *= unit;
}

Walk walk_over(const Map& args) {
  Walk walk;
  for (int dim = 0; dim < args.rank; ++dim) walk.sizes[dim] = Divisor(static_cast<int>(args.sizes[dim]));
  return walk;
}

__device__ __forceinline__ float pick(bool condition, float yes, float no) { return condition ? yes : no; }
__device__ __forceinline__ bool is_nan(float x) { return isnan(x); }
__device__ __forceinline__ float normal_density(float x) { return 0.39894228F * expf(-0.5F * x * x); }
__device__ __forceinline__ float normal_cdf(float x) { return 0.5F * erfcf(-0.70710678F * x); }
using std::abs, std::cos, std::exp, std::floor, std::log, std::log1p, std::pow, std::sin, std::sqrt,
    std::tanh;

template <int Width>
__device__ __forceinline__ Pack<Width> evaluate(Formula formula, Pack<Width> first, Pack<Width> second,
                                                Pack<Width> third) {
// NOLINTBEGIN(bugprone-macro-parentheses): a, b and c are names to declare
#define RINGLET_CASE(name, a, b, c, value)                                    \
  case Formula::name:                                                         \
    _Pragma("unroll") for (int i = 0; i < Width; ++i) {                       \
      [[maybe_unused]] const float a = first[i], b = second[i], c = third[i]; \
      first[i] = value;                                                       \
    }                                                                         \
    break;
// NOLINTEND(bugprone-macro-parentheses)
#define RINGLET_ONE(name, value) RINGLET_CASE(name, a, b, c, value)
#define RINGLET_TWO(name, value, kept, gradient) \
  RINGLET_CASE(name, x, p, dy, value) RINGLET_CASE(name##_gradient, kept, p, dy, gradient)
  switch (formula) {
    RINGLET_EXACT_FORMULAS(RINGLET_ONE)
    RINGLET_FLOAT_FORMULAS(RINGLET_ONE)
    RINGLET_FUNCTIONS(RINGLET_TWO)
    case Formula::draw:
      break;
  }
  return first;
}

// In a wide launch an array is a row of floats, or has one value for the whole pack.
template <int Width>
__device__ __forceinline__ Pack<Width> load_input(const Strided& array, int64_t offset) {
  if (Width > 1 && array.strides[0] != 0)
    return load_pack<Width>(static_cast<const float*>(array.data) + offset);
  const float value = load_element<float>(array, offset);
  Pack<Width> values;
  for (int i = 0; i < Width; ++i) values[i] = value;
  return values;
}

template <int Width>
__global__ void map_kernel(Map args, Walk walk, int packs) {
  for (int64_t pack = grid_thread(); pack < packs; pack += grid_threads()) {
    int64_t at[Map::kArrays] = {};
    walk.locate(args, static_cast<int>(pack), at);
    const Pack<Width> result =
        evaluate(args.formula, load_input<Width>(args.arrays[1], at[1]),
                 load_input<Width>(args.arrays[2], at[2]), load_input<Width>(args.arrays[3], at[3]));
    if constexpr (Width > 1) {
      store_pack(static_cast<float*>(args.arrays[0].data) + at[0], result);
    } else {
      store_element(args.arrays[0], at[0], result[0]);
    }
  }
}

__global__ void integer_map_kernel(Map args, Walk walk, int count) {
  for (int64_t element = grid_thread(); element < count; element += grid_threads()) {
    int64_t at[Map::kArrays] = {};
    walk.locate(args, static_cast<int>(element), at);
    store_element(args.arrays[0], at[0],
                  evaluate_exactly(args.formula, load_element<int64_t>(args.arrays[1], at[1]),
                                   load_element<int64_t>(args.arrays[2], at[2]),
                                   load_element<int64_t>(args.arrays[3], at[3])));
  }
}

constexpr int kTile = kWarpSize;
constexpr int kTileWarps = 4;

// Copies arrays[1], whose neighbours lie along dimension 1, to arrays[0], whose neighbours lie along
// dimension 0. `tiles` walks whole tiles. The spare column puts each element of a tile's column in a
// different bank.
__global__ void transpose_kernel(Map tiles, Walk walk, int count, int rows, int columns) {
  __shared__ float tile[kTile][kTile + 1];
  const int64_t to_pitch = tiles.arrays[0].strides[1] / kTile,
                from_pitch = tiles.arrays[1].strides[0] / kTile;
  const int lane = threadIdx.x;
  for (int64_t index = blockIdx.x; index < count; index += gridDim.x) {
    int64_t at[2] = {};
    walk.locate(tiles, static_cast<int>(index), at);
    const auto [rest, across] = walk.sizes[0].divide(static_cast<int>(index));
    const int width = columns - across * kTile, height = rows - walk.sizes[1].divide(rest).remainder * kTile;
    const float* from = static_cast<const float*>(tiles.arrays[1].data) + at[1];
    float* to = static_cast<float*>(tiles.arrays[0].data) + at[0];
    for (int i = threadIdx.y; i < kTile; i += kTileWarps) {
      if (i < width && lane < height) tile[i][lane] = from[i * from_pitch + lane];
    }
    __syncthreads();
    for (int i = threadIdx.y; i < kTile; i += kTileWarps) {
      if (i < height && lane < width) to[i * to_pitch + lane] = tile[lane][i];
    }
    __syncthreads();
  }
}

void transpose(const Context& context, Map args, int crosswise) {
  std::swap(args.sizes[1], args.sizes[crosswise]);
  for (Strided& array : args.arrays) std::swap(array.strides[1], array.strides[crosswise]);
  const auto rows = static_cast<int>(args.sizes[1]), columns = static_cast<int>(args.sizes[0]);
  coarsen(args, 0, kTile);
  coarsen(args, 1, kTile);
  const auto tiles = static_cast<int>(args.count());
  launch(transpose_kernel, dim3(std::min(tiles, context.multiprocessors * kBlocksPerMultiprocessor)),
         dim3(kTile, kTileWarps), 0, context.stream, args, walk_over(args), tiles, rows, columns);
}

bool is_row_of_floats(const Strided& array) {
  return array.data != nullptr && array.dtype == DType::f32 && array.strides[0] == 1;
}

bool has_packs(const Map& args) {
  for (const Strided& array : args.arrays) {
    if (array.strides[0] == 0) continue;
    if (!is_row_of_floats(array) || !packs_of_four(args.sizes[0], static_cast<const float*>(array.data)))
      return false;
    for (int dim = 1; dim < args.rank; ++dim) {
      if (array.strides[dim] % 4 != 0) return false;
    }
  }
  return args.sizes[0] % 4 == 0;
}

// The kernels number their work with ints, so more than that goes in two halves.
void map_halves(const Context& context, Map args) {
  const int dim = static_cast<int>(std::max_element(args.sizes, args.sizes + args.rank) - args.sizes);
  const int64_t size = std::exchange(args.sizes[dim], args.sizes[dim] / 2);
  map(context, args);
  for (Strided& array : args.arrays) {
    const int64_t skipped = args.sizes[dim] * array.strides[dim];
    if (array.data == nullptr) array.number += static_cast<double>(skipped);
    if (array.data != nullptr)
      array.data = static_cast<char*>(array.data) + skipped * static_cast<int64_t>(size_of(array.dtype));
  }
  args.sizes[dim] = size - args.sizes[dim];
  map(context, args);
}

}  // namespace

void map(const Context& context, const Map& given) {
  constexpr int64_t kMostElements = 2'000'000'000;
  constexpr int64_t kShortRow =
      8;  // a warp that spans several such rows reads each input in long runs anyway
  const int64_t count = given.count();
  if (count == 0) return;
  if (count > kMostElements) return map_halves(context, given);

  Map args = given;
  std::optional<Scratch<>> turned[Map::kArrays];
  for (int k = 1; k < Map::kArrays; ++k) {
    Strided& input = args.arrays[k];
    const int crosswise = args.crosswise_dimension(input);
    if (crosswise == 0 || input.dtype != DType::f32 || args.sizes[0] < kShortRow) continue;
    if (args.formula == Formula::copy && is_row_of_floats(args.arrays[0]))
      return transpose(context, args, crosswise);
    Map copy = args;
    copy.arrays[1] = input;
    input = Strided::row(turned[k].emplace(context.backend, count).data());
    for (int dim = 1; dim < args.rank; ++dim)
      input.strides[dim] = input.strides[dim - 1] * args.sizes[dim - 1];
    copy.arrays[0] = input;
    transpose(context, copy, crosswise);
  }

  const bool wide = !args.on_integers && has_packs(args);
  if (wide) coarsen(args, 0, 4);
  const auto kernel = args.on_integers ? integer_map_kernel : wide ? map_kernel<4> : map_kernel<1>;
  launch_threads(context, args.count(), kernel, args, walk_over(args), static_cast<int>(args.count()));
}

}  // namespace ringlet::RINGLET_GPU
