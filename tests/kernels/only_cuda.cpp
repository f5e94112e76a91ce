// The suite on a real GPU.
#include <doctest/doctest.h>

#include <ringlet/cuda/devices.hpp>
#include <tests/kernels/support.hpp>
#include <tests/support/skip.hpp>

namespace ringlet::bench {

std::unique_ptr<Rig> open_rig(int multiprocessors) {
  const GpuSurvey survey = cuda::survey_gpus();
  REQUIRE_MESSAGE(survey.problem.empty(), survey.problem);
  if (survey.usable > 0) return cuda::make_rig({}, multiprocessors);
  skip_suite("there is no GPU");
  return nullptr;
}

void before_run(bool) {}

TEST_CASE("every rung is right with more blocks than the GPU holds at once") {
  if (const auto rig = open_rig(0)) {
    check_rungs(*rig,
                "2052x2300x260,fused 1027x2051x131,nt 640x900x3000,tn 64x28x28x64x128,k3,p1,fused "
                "33x29x29x32x64,k3,s2,p1 64x32x32x96x96,k3,p1,g96 700x50257,fused");
  }
}

}  // namespace ringlet::bench
