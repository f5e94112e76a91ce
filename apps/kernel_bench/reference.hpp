// A case's inputs, and its results by their definition, in float64.
#pragma once

#include <vector>

#include <apps/kernel_bench/case.hpp>

namespace ringlet::bench {

// Seeded random numbers, in the order of Case::sizes. What the case lacks is empty.
struct Inputs {
  std::vector<float> first, second, bias, addend;
  std::vector<int32_t> targets;

  explicit Inputs(const Case& the_case);
};

inline constexpr float kGradientScale = 0.5F;

struct Expected {
  int64_t index;
  double value;
  double size;  // of the numbers that went into it, to which its rounding error is proportional
};

// Every result of a small case. Of a large one, the first, the last and a seeded sample.
std::vector<Expected> expected_results(const Case& the_case, const Inputs& inputs);

// How far a result may be off, as a share of its `size`.
double tolerance(const Case& the_case, Precision precision);

}  // namespace ringlet::bench
