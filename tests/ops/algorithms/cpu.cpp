// The CPU's kernels have to meet the bound of plain sums.
#include <tests/ops/check.hpp>

namespace ringlet::table {

double transform_error(const ConvShape& /*shape*/, size_t /*pass*/, const BackendOptions& /*options*/) {
  return 0;
}

}  // namespace ringlet::table
