// Asks cuDNN which algorithm it picks. Its heuristics give the Backend's handle the same answer.
#include <ringlet/cuda/streams.hpp>
#include <ringlet/cuda/vendor/vendor.hpp>
#include <tests/ops/check.hpp>

namespace ringlet::table {

double transform_error(const ConvShape& shape, size_t pass, const BackendOptions& options) {
  using namespace RINGLET_GPU;
  if (options.kernels != Kernels::vendor) return 0;
  Vendor vendor(
      {.stream = native(backend().compute_stream()), .backend = backend(), .precision = options.precision});
  try {
    return vendor.conv_algorithm(static_cast<ConvPass>(pass), shape).error;
  } catch (const VendorRefusal&) {
    return 0;  // our kernel takes over
  }
}

}  // namespace ringlet::table
