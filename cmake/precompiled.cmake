# Reading the standard headers is almost half of a typical source's time, so the libraries share one reading.
# A compiler cache cannot use the result, and saves more from the second build on.
if(CMAKE_CXX_COMPILER_LAUNCHER OR NOT CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  return()
endif()

set(CMAKE_PCH_WARN_INVALID OFF)  # a source with an optimization level of its own reads the headers itself
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/headers.cpp CONTENT "")
add_library(ringlet_headers OBJECT ${PROJECT_BINARY_DIR}/headers.cpp)
target_link_libraries(ringlet_headers PRIVATE fmt::fmt Threads::Threads)
target_precompile_headers(
  ringlet_headers PRIVATE <algorithm> <array> <atomic> <chrono> <cmath> <cstring> <deque> <filesystem> <fstream>
  <functional> <map> <memory> <mutex> <numeric> <optional> <set> <span> <string> <thread> <unordered_map> <vector>
  <fmt/format.h>)
