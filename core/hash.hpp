// The counter-based generator behind dropout. The CPU and CUDA kernels share it, and so draw the same masks.
#pragma once

#include <cstdint>

#ifdef __CUDACC__
#define RINGLET_HOST_DEVICE __host__ __device__
#else
#define RINGLET_HOST_DEVICE
#endif

namespace ringlet {

inline constexpr uint32_t kMixFirst = 0x7feb352dU;
inline constexpr uint32_t kMixSecond = 0x846ca68bU;
inline constexpr uint32_t kGoldenRatio = 0x9e3779b9U;

// A bijection in which every input bit flips about half of the output bits.
RINGLET_HOST_DEVICE constexpr uint32_t mix(uint32_t x) {
  x = (x ^ (x >> 16)) * kMixFirst;
  x = (x ^ (x >> 15)) * kMixSecond;
  return x ^ (x >> 16);
}

// The `counter`th number of the sequence that `key` names. It can serve as a key in turn.
RINGLET_HOST_DEVICE constexpr uint32_t draw(uint32_t key, uint32_t counter) {
  return mix(key ^ ((counter + 1) * kGoldenRatio));
}

}  // namespace ringlet
