// Reading the environment.
#pragma once

#include <cstdlib>
#include <string>

namespace ringlet {

// An environment variable, or "" if it is not set.
inline std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace ringlet
