// The table's setups on the simulator, with its checks on. A row's second run takes the threads in reverse.
#include <ringlet/cuda/devices.hpp>
#include <ringlet/cuda/sim/control.hpp>
#include <tests/ops/check.hpp>

namespace ringlet::table {

std::vector<Setup> setups() {
  std::vector<Setup> all;
  const auto add = [&](const std::string& prefix, Kernels kernels) {
    for (const auto& [name, precision] :
         {std::pair{"fp32", Precision::fp32}, {"tf32", Precision::tf32}, {"bf16", Precision::bf16}}) {
      all.push_back({.name = prefix + name,
                     .options = {.kernels = kernels, .precision = precision, .sim_checks = true},
                     .make_backend = sim::make_backend,
                     .before_run = sim::reverse_order,
                     .runs_large_products = false,
                     .only_products = kernels == Kernels::vendor});
    }
  };
  add("", Kernels::own);
#ifdef RINGLET_HAS_VENDOR_DOUBLES
  add("vendor ", Kernels::vendor);
#endif
  return all;
}

}  // namespace ringlet::table
