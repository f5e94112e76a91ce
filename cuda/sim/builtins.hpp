// The simulator's stand-in for what nvcc gives a kernel: keywords, thread indices, barriers and intrinsics.
#pragma once

#include <bit>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include <ringlet/cuda/sim/vector_types.hpp>

// A vendor's header may have defined these for host code already.
#undef __global__
#undef __device__
#undef __host__
#undef __constant__
#undef __shared__
#undef __forceinline__
#undef __launch_bounds__
#undef __grid_constant__
#undef __align__

#define __global__
#define __device__
#define __host__
#define __constant__
// One block runs at a time, so one copy serves them all. It is aligned to more than it can hold, so that an
// overrun lands in a gap and not in the next array.
#define __shared__ static __attribute__((aligned(::ringlet::sim::kSharedAlignment)))
#define __forceinline__ inline __attribute__((always_inline))
#define __grid_constant__
#define __align__(bytes) __attribute__((aligned(bytes)))

// Only an attribute fits where __launch_bounds__ stands, and this one takes a template's constant and leaves
// it in the program: as four no-ops for each thread, which lie before the kernel and never run. A launch
// counts them. The tag gives each source file its own copy of a template, since GCC 12 cannot merge these.
#if defined(RINGLET_SOURCE_TAG) && !defined(__clang__)
#define __launch_bounds__(threads, ...) \
  __attribute__((patchable_function_entry(4 * (threads), 4 * (threads)), abi_tag(RINGLET_SOURCE_TAG)))
#else
#define __launch_bounds__(...)
#endif

namespace ringlet::sim {

inline constexpr int kSharedAlignment = 64 << 10;

// ---- Indices. To a thread they are constants; the scheduler sets them under their assembler names.
extern const uint3 threadIdx asm("ringlet_sim_thread_index");
extern const uint3 blockIdx asm("ringlet_sim_block_index");
extern const uint3 blockDim asm("ringlet_sim_block_size");
extern const uint3 gridDim asm("ringlet_sim_grid_size");
inline constexpr int warpSize = 32;

void* dynamic_shared_memory();
[[noreturn]] void __trap();

// ---- Barriers. The line tells one barrier from another.
int __syncthreads_count(int predicate, int line = __builtin_LINE());
inline void __syncthreads(int line = __builtin_LINE()) { __syncthreads_count(0, line); }
inline int __syncthreads_or(int predicate, int line = __builtin_LINE()) {
  return __syncthreads_count(predicate, line) > 0;
}
inline int __syncthreads_and(int predicate, int line = __builtin_LINE()) {
  return __syncthreads_count(predicate == 0, line) == 0;
}
void __syncwarp(unsigned mask = 0xffffffff);
// Threads take turns, so every store is seen at once. A fence matters only to the check for races.
void __threadfence();
inline void __threadfence_block() {}

// ---- Warp intrinsics
enum class Shuffle { index, up, down, butterfly };
uint64_t shuffle_bits(unsigned mask, uint64_t bits, Shuffle kind, int operand, int width);

template <class T>
T shuffle(unsigned mask, T value, Shuffle kind, int operand, int width) {
  using Bits = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;
  const uint64_t received = shuffle_bits(mask, __builtin_bit_cast(Bits, value), kind, operand, width);
  return __builtin_bit_cast(T, static_cast<Bits>(received));
}
template <class T>
T __shfl_sync(unsigned mask, T value, int lane, int width = warpSize) {
  return shuffle(mask, value, Shuffle::index, lane, width);
}
template <class T>
T __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = warpSize) {
  return shuffle(mask, value, Shuffle::up, static_cast<int>(delta), width);
}
template <class T>
T __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = warpSize) {
  return shuffle(mask, value, Shuffle::down, static_cast<int>(delta), width);
}
template <class T>
T __shfl_xor_sync(unsigned mask, T value, int lane_mask, int width = warpSize) {
  return shuffle(mask, value, Shuffle::butterfly, lane_mask, width);
}
unsigned __ballot_sync(unsigned mask, int predicate);
inline int __any_sync(unsigned mask, int predicate) { return __ballot_sync(mask, predicate) != 0; }
inline int __all_sync(unsigned mask, int predicate) { return __ballot_sync(mask, predicate == 0) == 0; }

// ---- Loads and stores with cache hints
template <class T>
__forceinline__ T __ldg(const T* address) {
  return *address;
}
template <class T>
__forceinline__ T __ldcs(const T* address) {
  return *address;
}
template <class T>
__forceinline__ T __ldcg(const T* address) {
  return *address;
}
template <class T>
__forceinline__ void __stcs(T* address, T value) {
  *address = value;
}

// ---- Atomics. They are for users' kernels: a sum of floats that uses them depends on the order of threads.
void note_atomic(void* address, int bytes);

template <class T, class Update>
__attribute__((no_sanitize("thread"))) T update_unwatched(T* address, Update update) {
  const T old = *address;
  *address = update(old);
  return old;
}
template <class T, class Update>
__forceinline__ T atomic_update(T* address, Update update) {
  static_assert(sizeof(T) == 4 || sizeof(T) == 8);
  note_atomic(address, sizeof(T));
  return update_unwatched(address, update);
}
template <class T>
__forceinline__ T atomicAdd(T* address, std::type_identity_t<T> value) {
  return atomic_update(address, [=](T old) { return old + value; });
}
template <class T>
__forceinline__ T atomicExch(T* address, std::type_identity_t<T> value) {
  return atomic_update(address, [=](T) { return value; });
}
template <std::integral T>
__forceinline__ T atomicSub(T* address, std::type_identity_t<T> value) {
  return atomic_update(address, [=](T old) { return old - value; });
}
template <std::integral T>
__forceinline__ T atomicMin(T* address, std::type_identity_t<T> value) {
  return atomic_update(address, [=](T old) { return value < old ? value : old; });
}
template <std::integral T>
__forceinline__ T atomicMax(T* address, std::type_identity_t<T> value) {
  return atomic_update(address, [=](T old) { return value > old ? value : old; });
}
template <std::integral T>
__forceinline__ T atomicAnd(T* address, std::type_identity_t<T> value) {
  return atomic_update(address, [=](T old) { return old & value; });
}
template <std::integral T>
__forceinline__ T atomicOr(T* address, std::type_identity_t<T> value) {
  return atomic_update(address, [=](T old) { return old | value; });
}
template <std::integral T>
__forceinline__ T atomicXor(T* address, std::type_identity_t<T> value) {
  return atomic_update(address, [=](T old) { return old ^ value; });
}
template <std::integral T>
__forceinline__ T atomicCAS(T* address, std::type_identity_t<T> expected, std::type_identity_t<T> value) {
  return atomic_update(address, [=](T old) { return old == expected ? value : old; });
}
__forceinline__ unsigned atomicInc(unsigned* address, unsigned limit) {
  return atomic_update(address, [=](unsigned old) { return old >= limit ? 0 : old + 1; });
}

// ---- Arithmetic, beyond <cmath>
using std::isfinite;
using std::isinf;
using std::isnan;

// The product of two floats is exact as a double. It is several times faster than the C library's call.
__forceinline__ float fmaf(float a, float b, float c) {
  return static_cast<float>(static_cast<double>(a) * b + c);
}
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline double rsqrt(double x) { return 1 / sqrt(x); }
inline float __expf(float x) { return expf(x); }
inline float __logf(float x) { return logf(x); }
inline float __fdividef(float a, float b) { return a / b; }
inline float __frcp_rn(float x) { return 1 / x; }
inline float __fmul_rn(float a, float b) { return a * b; }
inline float __fadd_rn(float a, float b) { return a + b; }

// Of two floats, a NaN loses, as in fminf and fmaxf.
template <class A, class B>
constexpr std::common_type_t<A, B> min(A a, B b) {
  const std::common_type_t<A, B> first = a, second = b;
  return second < first || __builtin_isnan(static_cast<double>(first)) ? second : first;
}
template <class A, class B>
constexpr std::common_type_t<A, B> max(A a, B b) {
  const std::common_type_t<A, B> first = a, second = b;
  return second > first || __builtin_isnan(static_cast<double>(first)) ? second : first;
}

inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline int __float_as_int(float x) { return __builtin_bit_cast(int, x); }
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline float __int_as_float(int bits) { return __builtin_bit_cast(float, bits); }
inline int __popc(unsigned bits) { return std::popcount(bits); }
inline int __clz(int bits) { return std::countl_zero(static_cast<unsigned>(bits)); }
inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline unsigned __umulhi(unsigned a, unsigned b) { return static_cast<unsigned>(uint64_t{a} * b >> 32); }

}  // namespace ringlet::sim
