// The release that a program was built from.
#pragma once

namespace ringlet {

// As in "0.1.0".
const char* version();

}  // namespace ringlet
