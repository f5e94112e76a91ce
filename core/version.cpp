#include <ringlet/core/version.hpp>

namespace ringlet {

const char* version() { return RINGLET_VERSION; }

}  // namespace ringlet
