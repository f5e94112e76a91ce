// CUDA's small vectors, with its sizes and alignments.
#pragma once

namespace ringlet::sim {

template <class T>
struct alignas(2 * sizeof(T)) Vector2 {
  T x, y;
};

template <class T>
struct alignas(4 * sizeof(T)) Vector4 {
  T x, y, z, w;
};

using float2 = Vector2<float>;
using int2 = Vector2<int>;
using uint2 = Vector2<unsigned>;
using float4 = Vector4<float>;
using int4 = Vector4<int>;
using uint4 = Vector4<unsigned>;
using uchar4 = Vector4<unsigned char>;

inline float2 make_float2(float x, float y) { return {x, y}; }
inline int2 make_int2(int x, int y) { return {x, y}; }
inline uint2 make_uint2(unsigned x, unsigned y) { return {x, y}; }
inline float4 make_float4(float x, float y, float z, float w) { return {x, y, z, w}; }
inline int4 make_int4(int x, int y, int z, int w) { return {x, y, z, w}; }
inline uint4 make_uint4(unsigned x, unsigned y, unsigned z, unsigned w) { return {x, y, z, w}; }
inline uchar4 make_uchar4(unsigned char x, unsigned char y, unsigned char z, unsigned char w) {
  return {x, y, z, w};
}

struct uint3 {
  unsigned x, y, z;
};

struct dim3 : uint3 {
  constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : uint3{x, y, z} {}
};

}  // namespace ringlet::sim
