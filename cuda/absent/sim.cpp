// Stands in for the sim device in a build that has none.
#include <ringlet/core/error.hpp>
#include <ringlet/cuda/devices.hpp>

namespace ringlet::sim {

GpuSurvey survey_gpus() { return {}; }

std::unique_ptr<Backend> make_backend(const BackendOptions& /*options*/) {
  fail<InputError>("this build has no sim device: build again with GCC, -DRINGLET_SIM=ON and no sanitizers");
}

}  // namespace ringlet::sim
