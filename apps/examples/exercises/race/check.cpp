// Checks the rung against float64 on the simulator, which watches every load and store.
#include <fmt/core.h>

#include <apps/kernel_bench/bench.hpp>

int main() {
  const ringlet::bench::Report report = ringlet::bench::run_bench({.device = "sim",
                                                                   .op = "gemm",
                                                                   .shapes = "8x8x64 19x23x7,nt",
                                                                   .precision = "fp32",
                                                                   .rungs = "four_slices",
                                                                   .check = true});
  fmt::print("\n{}\n", report.wrong() > 0 ? "Not yet: the rows marked WRONG say why."
                                          : "Solved: it is right, and has no race.");
  return report.wrong() > 0 ? 1 : 0;
}
