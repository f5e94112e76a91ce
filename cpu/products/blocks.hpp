// Cuts runs of indices into blocks for the caches and into shares for the threads.
#pragma once

#include <algorithm>
#include <cstdint>

#include <ringlet/cpu/context.hpp>

namespace ringlet::cpu {

// So much data stays in a second-level cache of 512 KiB, with room for what streams past it.
inline constexpr int64_t kBlockFloats = int64_t{64} * 1024;

// Room for `floats` in an odd number of lines. Arrays that far apart start in different sets of a cache.
constexpr int64_t staggered(int64_t floats) { return (divide_up(floats, kLineFloats) | 1) * kLineFloats; }

constexpr int64_t size(Range range) { return range.end - range.begin; }

// The run of at most `most` that starts at `begin` and stays within `whole`. After the last it is empty.
constexpr Range block_at(int64_t begin, int64_t most, Range whole) {
  return {begin, std::min(begin + most, whole.end)};
}

// The size of the nearly equal blocks, of about `limit` at most and a multiple of `unit`, that cover `count`.
constexpr int64_t block_size(int64_t count, int64_t limit, int64_t unit = 1) {
  const int64_t units = std::max<int64_t>(divide_up(count, unit), 1);
  return divide_up(units, divide_up(units, std::max<int64_t>(limit / unit, 1))) * unit;
}

// Like `share`, with every boundary but the last on a multiple of `unit`.
constexpr Range share_in_units(int64_t count, int64_t unit, int part, int parts) {
  const Range units = share(divide_up(count, unit), part, parts);
  return {std::min(units.begin * unit, count), std::min(units.end * unit, count)};
}

}  // namespace ringlet::cpu
