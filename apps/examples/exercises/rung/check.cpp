// Checks the rung against float64 on the simulator, and counts its bytes beside those of `coalesced`.
#include <fmt/core.h>

#include <apps/kernel_bench/bench.hpp>

int main() {
  const ringlet::bench::Report report = ringlet::bench::run_bench({.device = "sim",
                                                                   .op = "gemm",
                                                                   .shapes = "32x32x32 7x13x5,nt,fused 1x1x1",
                                                                   .precision = "fp32",
                                                                   .rungs = "four_rows,coalesced"});
  if (report.wrong() > 0) {
    fmt::print("\nNot yet: the rows marked WRONG say why.\n");
    return 1;
  }
  const auto& results = report.cases.front().results;
  const double share =
      static_cast<double>(results.front().bytes_moved()) / static_cast<double>(results.back().bytes_moved());
  fmt::print("\n{}: it is right, and moves {:.0f}% of the bytes that `coalesced` moves.\n",
             share <= 0.5 ? "Solved" : "Not yet", 100 * share);
  return share <= 0.5 ? 0 : 1;
}
