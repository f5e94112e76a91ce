// The table's setups on a real GPU. There are none on a machine without one.
#include <ringlet/core/error.hpp>
#include <ringlet/cuda/devices.hpp>
#include <tests/ops/check.hpp>
#include <tests/support/skip.hpp>

namespace ringlet::table {
namespace {

std::vector<Setup> find_setups() {
  const GpuSurvey survey = cuda::survey_gpus();
  if (!survey.problem.empty()) fail("{}", survey.problem);
  if (survey.usable == 0) {
    skip_suite("there is no GPU");
    return {};
  }
  std::vector<Setup> all;
  for (const auto& [name, kernels] : {std::pair{"own", Kernels::own}, {"vendor", Kernels::vendor}}) {
    for (const auto& [suffix, precision] :
         {std::pair{"fp32", Precision::fp32}, {"tf32", Precision::tf32}, {"bf16", Precision::bf16}}) {
      const BackendOptions options{.kernels = kernels, .precision = precision};
      try {
        cuda::make_backend(options);
        all.push_back({fmt::format("{} {}", name, suffix), options, cuda::make_backend});
      } catch (const InputError& error) {  // an older GPU lacks the precision
        if (precision == Precision::fp32) throw;
        fmt::print("skipped {} {}: {}\n", name, suffix, error.what());
      }
    }
  }
  return all;
}

}  // namespace

std::vector<Setup> setups() {
  static const std::vector<Setup> found = find_setups();
  return found;
}

}  // namespace ringlet::table
