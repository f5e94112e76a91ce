// The table's setups on the simulator, with its checks on. A row's second run takes the threads in reverse.
#include <ringlet/cuda/devices.hpp>
#include <ringlet/cuda/sim/control.hpp>
#include <tests/ops/check.hpp>

namespace ringlet::table {

std::vector<Setup> setups() {
  const auto at = [](const char* name, Precision precision) -> Setup {
    return {.name = name,
            .options = {.precision = precision, .sim_checks = true},
            .make_backend = sim::make_backend,
            .before_run = sim::reverse_order,
            .runs_large_rows = false};
  };
  return {at("fp32", Precision::fp32), at("tf32", Precision::tf32), at("bf16", Precision::bf16)};
}

}  // namespace ringlet::table
