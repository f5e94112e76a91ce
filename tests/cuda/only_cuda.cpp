// The suite on a real GPU.
#include <ringlet/cuda/presence.hpp>
#include <tests/cuda/support.hpp>
#include <tests/support/skip.hpp>

namespace ringlet {

void on_gpu(const std::function<void(Backend&)>& test) {
  const GpuSurvey survey = cuda::survey_gpus();
  REQUIRE_MESSAGE(survey.problem.empty(), survey.problem);
  if (survey.usable == 0) return skip_suite("there is no GPU");
  test(*cuda::make_backend({}));
}

TEST_CASE("asking for cuda on a machine without a GPU names the other devices") {
  if (has_nvidia_gpu()) return;
  CHECK(cuda::survey_gpus().usable == 0);
  const std::string message = message_of<InputError>([] { cuda::make_backend({}); });
  check_mentions(message, "--device cpu");
  check_mentions(message, "--device sim");
}

}  // namespace ringlet
