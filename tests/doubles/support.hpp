// What the doubles share: the way to the simulator, refusals, and the rounding of operands.
#pragma once

#include <dlfcn.h>

#include <bit>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <stdexcept>
#include <string>
#include <vector>

#include <ringlet/cuda/sim/external.hpp>

namespace ringlet::doubles {

inline void require(bool kept, const std::string& rule) {
  if (!kept) throw std::invalid_argument(rule);
}

inline sim::External& simulator() {
  static const auto find =
      reinterpret_cast<sim::External* (*)()>(dlsym(RTLD_DEFAULT, "ringlet_sim_external"));
  require(find != nullptr, "this is a double, which works only in a program that has the simulator");
  return *find();
}

inline std::string last_refusal;

// Runs the body of a C function. A broken rule is printed, and returned as `refusal`.
template <class Status, class Body>
Status guarded(const char* function, Status refusal, const Body& body) {
  try {
    body();
    return Status{};
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s (a double): %s\n", function, error.what());
    last_refusal = error.what();
    return refusal;
  }
}

// Rounds to `mantissa` bits, ties to even: 23 for fp32, 10 for TF32 and 7 for bf16.
inline float rounded(float value, int mantissa) {
  const int dropped = 23 - mantissa;
  if (dropped == 0 || std::isnan(value)) return value;
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t under_half = (1U << (dropped - 1)) - 1, odd = bits >> dropped & 1;
  return std::bit_cast<float>((bits + under_half + odd) >> dropped << dropped);
}

// Device memory that holds floats or bf16. Only queued work may read or write it.
struct Array {
  const void* data;
  size_t count;
  bool bf16;

  size_t bytes() const { return count * (bf16 ? 2 : 4); }

  std::vector<float> read(const char* who, int mantissa) const {
    simulator().reads(who, data, bytes());
    std::vector<float> values(count);
    for (size_t i = 0; i < count; ++i) {
      values[i] = bf16 ? std::bit_cast<float>(uint32_t{static_cast<const uint16_t*>(data)[i]} << 16)
                       : rounded(static_cast<const float*>(data)[i], mantissa);
    }
    return values;
  }

  // As in NVIDIA's libraries, with beta = 0 the old values are not read.
  void blend(const char* who, float alpha, const std::vector<double>& sums, float beta) const {
    const std::vector<float> old = beta != 0 ? read(who, 23) : std::vector<float>(count);
    void* const target = const_cast<void*>(data);
    simulator().writes(who, target, bytes());
    for (size_t i = 0; i < count; ++i) {
      const auto value = static_cast<float>(alpha * sums[i] + beta * old[i]);
      if (bf16) {
        static_cast<uint16_t*>(target)[i] = std::bit_cast<uint32_t>(rounded(value, 7)) >> 16;
      } else {
        static_cast<float*>(target)[i] = value;
      }
    }
  }
};

}  // namespace ringlet::doubles
