// Kernels that move data: transposition, gathering a batch, and embeddings.
#define HWY_TARGET_INCLUDE "ringlet/cpu/kernels/movement.cpp"
#include <hwy/foreach_target.h>

#include <limits>

#include <ringlet/cpu/kernels/kernels.hpp>
#include <ringlet/cpu/kernels/lanes-inl.hpp>

HWY_BEFORE_NAMESPACE();
namespace ringlet::cpu::HWY_NAMESPACE {
namespace {

void transpose(const Context& context, const float* x, float* y, int64_t batch, int64_t rows,
               int64_t columns) {
  constexpr int64_t kSide = 64;  // a block and its transpose fit in the L1 cache together
  const int64_t bands = divide_up(rows, kSide);
  parallel_for(context, batch * bands, 4 * std::min(rows, kSide) * columns, [=](int64_t begin, int64_t end) {
    for (int64_t band = begin; band < end; ++band) {
      const int64_t matrix = band / bands * rows * columns;
      const int64_t row = band % bands * kSide;
      for (int64_t column = 0; column < columns; column += kSide) {
        transpose_in_squares(x + matrix + row * columns + column, columns, std::min(kSide, rows - row),
                             std::min(kSide, columns - column), y + matrix + column * rows + row, rows);
      }
    }
  });
}

// Shuffled samples lie far apart, so the processor cannot guess the next one. Asking for one line of a later
// sample with each line of this one keeps few requests open at once, and none of them stalls.
template <class Convert>
HWY_INLINE void for_each_line(const uint8_t* later, int64_t bytes, const Convert& convert) {
  constexpr int kLine = 64;
  int64_t start = 0;
  for (; start + kLine <= bytes; start += kLine) {
    __builtin_prefetch(later + start);
#pragma GCC unroll 8
    for (int i = 0; i < kLine; i += kLanes) convert(start + i, Whole{});
  }
  __builtin_prefetch(later + bytes - 1);
  for_each_vector(start, bytes, convert);
}

void gather_batch(const Context& context, const GatherBatch& shared_args) {
  // A vector that starts at channel c takes its factors from place c of these repeating patterns.
  float scales[kLanes + 3];
  float shifts[kLanes + 3];
  for (int i = 0; i < kLanes + 3; ++i) {
    scales[i] = shared_args.scale[i % shared_args.channels];
    shifts[i] = shared_args.shift[i % shared_args.channels];
  }
  parallel_for(context, shared_args.rows, shared_args.sample_size, [&](int64_t begin, int64_t end) {
    constexpr int kSamplesAhead = 2;
    const GatherBatch args = shared_args;
    const int channels_per_vector = kLanes % args.channels;
    const auto pixels_of = [&](int64_t row) {
      return args.pixels + args.picks[row].index * args.sample_size;
    };
    for (int64_t row = begin; row < end; ++row) {
      args.targets[row] = args.picks[row].label;
      args.keys[row] = args.picks[row].key;
      const uint8_t* pixels = pixels_of(row);
      float* inputs = args.inputs + row * args.sample_size;
      int channel = 0;
      Vec scale = load(scales), shift = load(shifts);
      for_each_line(pixels_of(std::min(row + kSamplesAhead, end - 1)), args.sample_size,
                    [&](int64_t i, auto lanes) HWY_ATTR {
                      lanes.store(
                          hn::MulAdd(hn::ConvertTo(kFloats, load_bytes(pixels + i, lanes)), scale, shift),
                          inputs + i);
                      if (channels_per_vector == 0) return;
                      channel += channels_per_vector;
                      if (channel >= args.channels) channel -= args.channels;
                      scale = load(scales + channel);
                      shift = load(shifts + channel);
                    });
    }
  });
}

void embedding(const Context& context, const float* table, int64_t entries, int64_t width, const int32_t* ids,
               int64_t rows, float* y) {
  parallel_for(context, rows, 2 * width, [=](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      if (ids[row] >= 0 && ids[row] < entries) {
        std::copy_n(table + ids[row] * width, width, y + row * width);
      } else {
        std::fill_n(y + row * width, width, std::numeric_limits<float>::quiet_NaN());
      }
    }
  });
}

// Each thread owns a run of the table's entries and looks through all the ids, so no two add to one place.
void embedding_backward(const Context& context, float* dtable, int64_t entries, int64_t width,
                        const int32_t* ids, int64_t rows, const float* dy) {
  if (entries == 0) return;
  parallel_for(context, entries, width * (1 + 2 * rows / entries), [=](int64_t begin, int64_t end) {
    std::fill(dtable + begin * width, dtable + end * width, 0.0F);
    for (int64_t row = 0; row < rows; ++row) {
      if (ids[row] < begin || ids[row] >= end) continue;
      float* entry = dtable + ids[row] * width;
      const float* gradient = dy + row * width;
      for_each_vector(0, width, [=](int64_t i, auto lanes) {
        lanes.store(lanes.load(entry + i) + lanes.load(gradient + i), entry + i);
      });
    }
  });
}

}  // namespace
}  // namespace ringlet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ringlet::cpu::kernels {
RINGLET_EXPORT_KERNEL(transpose);
RINGLET_EXPORT_KERNEL(gather_batch);
RINGLET_EXPORT_KERNEL(embedding);
RINGLET_EXPORT_KERNEL(embedding_backward);
}  // namespace ringlet::cpu::kernels
#endif
