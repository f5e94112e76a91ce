// Kernels that move data: transposing, gathering a batch from bytes, and looking up embeddings.
#include <ringlet/cuda/kernels/kernels.hpp>
#include <ringlet/cuda/kernels/spread.cuh>

namespace ringlet::RINGLET_GPU {
namespace {

constexpr int kTile = kWarpSize;
constexpr int kTileWarps = 4;

// A tile turns around in shared memory, so that both the reads and the writes run along rows. The spare
// column puts each element of a tile's column in a different bank.
__global__ void transpose_kernel(const float* x, float* y, int64_t tiles, int64_t rows, int64_t columns) {
  __shared__ float tile[kTile][kTile + 1];
  const int64_t across = ceil_div(columns, kTile);
  const int64_t down = ceil_div(rows, kTile);
  const int lane = threadIdx.x;

  for (int64_t index = blockIdx.x; index < tiles; index += gridDim.x) {
    const int64_t left = index % across * kTile;
    const int64_t top = index / across % down * kTile;
    const int64_t matrix = index / across / down * rows * columns;
#pragma unroll
    for (int step = 0; step < kTile; step += kTileWarps) {
      const int i = step + threadIdx.y;
      if (top + i < rows && left + lane < columns) {
        tile[i][lane] = x[matrix + (top + i) * columns + left + lane];
      }
    }
    __syncthreads();
#pragma unroll
    for (int step = 0; step < kTile; step += kTileWarps) {
      const int i = step + threadIdx.y;
      if (left + i < columns && top + lane < rows) y[matrix + (left + i) * rows + top + lane] = tile[lane][i];
    }
    __syncthreads();
  }
}

// An index known only at run time would make each thread copy the kernel's arguments into local memory.
__device__ __forceinline__ float of_channel(const float (&values)[4], int channel) {
  if (channel < 2) return channel == 0 ? values[0] : values[1];
  return channel == 2 ? values[2] : values[3];
}

template <int Width>
__global__ void gather_batch_kernel(GatherBatch args) {
  const int64_t count = args.rows * args.sample_size;
  for (int64_t at = grid_thread() * Width; at < count; at += grid_threads() * Width) {
    const int64_t offset = at % args.sample_size;
    const int64_t sample = args.picks[at / args.sample_size].index;
    const auto bytes = load_pack<Width>(args.pixels + sample * args.sample_size + offset);
    Pack<Width> values;
    int channel = offset % args.channels;
    for (int i = 0; i < Width; ++i) {
      values[i] = bytes[i] * of_channel(args.scale, channel) + of_channel(args.shift, channel);
      if (++channel == args.channels) channel = 0;
    }
    store_pack(args.inputs + at, values);
  }
  for (int64_t row = grid_thread(); row < args.rows; row += grid_threads()) {
    args.targets[row] = args.picks[row].label;
    args.keys[row] = args.picks[row].key;
  }
}

template <int Width>
__global__ void embedding_kernel(const float* table, int64_t entries, int64_t width, const int32_t* ids,
                                 int64_t count, float* y) {
  for (int64_t at = grid_thread() * Width; at < count; at += grid_threads() * Width) {
    const int32_t id = ids[at / width];
    Pack<Width> values;
    for (int i = 0; i < Width; ++i) values[i] = NAN;
    if (id >= 0 && id < entries) values = load_pack<Width>(table + id * width + at % width);
    store_pack(y + at, values);
  }
}

// A warp takes one stripe of one row's columns, and compares 32 ids at a time with that row's. If its row is
// the first with the id, it adds up all that have it, in order; otherwise it leaves them to the warp that is
// first. So an entry has one writer, with neither atomics nor a sort.
template <int Width>
__global__ void embedding_backward_kernel(float* dtable, int64_t entries, int64_t width, const int32_t* ids,
                                          int64_t rows, const float* dy, int64_t stripes) {
  for (int64_t task = grid_warp(); task < rows * stripes; task += grid_warps()) {
    const int64_t row = task / stripes;
    const int64_t column = (task % stripes * kWarpSize + warp_lane()) * Width;
    const int32_t id = ids[row];
    if (id < 0 || id >= entries) continue;

    Pack<Width> total{};
    bool first = true;
    for (int64_t start = 0; first && start < rows; start += kWarpSize) {
      const int64_t candidate = start + warp_lane();
      unsigned matches = __ballot_sync(kAllLanes, candidate < rows && ids[candidate] == id);
      for (; first && matches != 0; matches &= matches - 1) {
        const int64_t match = start + __ffs(matches) - 1;
        first = match >= row;
        if (!first || column >= width) continue;
        const Pack<Width> gradient = load_pack<Width>(dy + match * width + column);
        for (int i = 0; i < Width; ++i) total[i] += gradient[i];
      }
    }
    if (first && column < width) store_pack(dtable + id * width + column, total);
  }
}

}  // namespace

void transpose(const Context& context, const float* x, float* y, int64_t batch, int64_t rows,
               int64_t columns) {
  const int64_t tiles = batch * ceil_div(rows, kTile) * ceil_div(columns, kTile);
  if (tiles == 0) return;
  if (rows == 1 || columns == 1) {
    context.backend.copy(y, x, batch * rows * columns * sizeof(float));
    return;
  }
  const unsigned blocks = std::min<int64_t>(tiles, context.multiprocessors * kBlocksPerMultiprocessor);
  launch(transpose_kernel, dim3(blocks), dim3(kTile, kTileWarps), 0, context.stream, x, y, tiles, rows,
         columns);
}

void gather_batch(const Context& context, const GatherBatch& args) {
  const bool wide = packs_of_four(args.sample_size, args.pixels, args.inputs);
  const int64_t packs = std::max<int64_t>(wide ? args.sample_size / 4 : args.sample_size, 1);
  launch_threads(context, args.rows * packs, wide ? gather_batch_kernel<4> : gather_batch_kernel<1>, args);
}

void embedding(const Context& context, const float* table, int64_t entries, int64_t width, const int32_t* ids,
               int64_t rows, float* y) {
  const int64_t count = rows * width;
  const bool wide = packs_of_four(width, table, y);
  launch_threads(context, wide ? count / 4 : count, wide ? embedding_kernel<4> : embedding_kernel<1>, table,
                 entries, width, ids, count, y);
}

void embedding_backward(const Context& context, float* dtable, int64_t entries, int64_t width,
                        const int32_t* ids, int64_t rows, const float* dy) {
  fill(context, dtable, entries * width, 0);
  const bool wide = packs_of_four(width, dtable, dy);
  const int64_t stripes = ceil_div(wide ? width / 4 : width, kWarpSize);
  launch_threads(context, rows * stripes * kWarpSize,
                 wide ? embedding_backward_kernel<4> : embedding_backward_kernel<1>, dtable, entries, width,
                 ids, rows, dy, stripes);
}

}  // namespace ringlet::RINGLET_GPU
