// Stands in for the Gloo group in a build that has none.
#include <ringlet/comm/groups.hpp>
#include <ringlet/core/error.hpp>

namespace ringlet::comm {

std::shared_ptr<ProcessGroup> make_gloo_group(const Team& /*team*/) {
  fail<InputError>(
      "this build has no Gloo, which CPU ranks on several hosts need: install libgloo-dev, and build again "
      "with -DRINGLET_GLOO=ON");
}

}  // namespace ringlet::comm
