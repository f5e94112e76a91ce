#include <doctest/doctest.h>

#include <ringlet/layers/models/image_models.hpp>
#include <tests/support/on_cpu.hpp>

namespace ringlet {
namespace {

int64_t count_parameters(const Module& model) {
  int64_t count = 0;
  for (const NamedTensor& named : model.named_parameters()) count += named.tensor.count();
  return count;
}

TEST_CASE_FIXTURE(OnCpu, "the models have the published numbers of parameters and operations") {
  const ImageModelShape large{3, 224, 224, 200}, small{3, 64, 64, 200};
  const auto full = make_image_model("mobilenet", large);
  CHECK(count_parameters(*full) == 3'411'976);
  CHECK(count_operations(*full, large) == 572'964'040);
  CHECK(count_operations(*full, small) == 46'960'840);
  const auto half = make_image_model("mobilenet_0.5flops", large);
  CHECK(count_parameters(*half) == 1'805'832);
  CHECK(count_operations(*half, large) == 296'923'608);
  CHECK(count_operations(*half, small) == 24'376'968);
  CHECK(count_parameters(*make_image_model("resnet18", {})) == 11'175'370);
}

}  // namespace
}  // namespace ringlet
