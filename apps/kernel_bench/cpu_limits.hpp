// What the processor can do at most: the two halves of its roofline.
#pragma once

#include <cstdint>
#include <string>

namespace ringlet::bench {

// Operations a second on one core, with this instruction set.
double core_peak(const std::string& instruction_set);
// What the caches of `threads` cores can hold, the last level's included.
int64_t cpu_cache_bytes(int threads);
// Fetches each cache line, walking through several parts side by side.
void read_lines(const float* data, int64_t count, int streams, bool prefetch);

}  // namespace ringlet::bench
