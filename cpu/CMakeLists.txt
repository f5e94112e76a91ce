find_package(Eigen3 REQUIRED NO_MODULE)
find_package(hwy REQUIRED)

ringlet_library(cpu SOURCES *.cpp */*.cpp LINK ringlet_core)
target_link_libraries(ringlet_cpu PRIVATE hwy::hwy Threads::Threads Eigen3::Eigen)

# Each kernel is compiled once for each instruction set, and chosen when the program runs.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_compile_definitions(
    ringlet_cpu PRIVATE "HWY_DISABLED_TARGETS=(~(HWY_AVX3|HWY_AVX2|HWY_BASELINE_TARGETS|HWY_EMU128|HWY_SCALAR))")
else()
  # Register tiles are arrays of vectors, which the sizeless vectors of SVE cannot form. That leaves NEON.
  target_compile_definitions(ringlet_cpu PRIVATE HWY_COMPILE_ONLY_STATIC)
endif()

# These kernels test their options inside their loops, and count on a copy of the loop for each answer.
file(GLOB branching kernels/*.cpp)
set_source_files_properties(${branching} PROPERTIES COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU>:-funswitch-loops>)

# A short loop that starts late in a cache line is up to 7% slower.
set_property(SOURCE products/tile.cpp APPEND PROPERTY COMPILE_OPTIONS -falign-loops=64)

# Unoptimized, the register tile keeps its sums in checked memory, and a sanitized test takes many minutes.
if(RINGLET_SANITIZE)
  set_property(SOURCE products/tile.cpp APPEND PROPERTY COMPILE_OPTIONS -O2)
endif()
