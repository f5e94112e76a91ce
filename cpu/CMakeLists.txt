find_package(Eigen3 REQUIRED NO_MODULE)
find_package(hwy REQUIRED)

ringlet_library(cpu SOURCES *.cpp */*.cpp products/bf16/*.cpp LINK ringlet_core)
target_link_libraries(ringlet_cpu PRIVATE hwy::hwy Threads::Threads)

# Each kernel is compiled once for each instruction set, and chosen when the program runs.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(wanted "$<$<BOOL:${RINGLET_AVX512}>:HWY_AVX3|>$<$<BOOL:${RINGLET_AVX2}>:HWY_AVX2|>")
  target_compile_definitions(
    ringlet_cpu PRIVATE "HWY_DISABLED_TARGETS=(~(${wanted}HWY_BASELINE_TARGETS|HWY_EMU128|HWY_SCALAR))")
else()
  # Register tiles are arrays of vectors, which the sizeless vectors of SVE cannot form. That leaves NEON.
  target_compile_definitions(ringlet_cpu PRIVATE HWY_COMPILE_ONLY_STATIC)
endif()

# Every processor with instructions for bf16 has AVX-512.
if(RINGLET_AVX512 AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_sources(ringlet_cpu PRIVATE products/bf16/x86/amx.cpp products/bf16/x86/avx512.cpp)
  set_source_files_properties(products/bf16/x86/avx512.cpp PROPERTIES COMPILE_OPTIONS "-O2;-mavx512f;-mavx512bf16"
                              SKIP_PRECOMPILE_HEADERS ON)
  set_property(SOURCE products/bf16/engine.cpp APPEND PROPERTY COMPILE_DEFINITIONS RINGLET_HAS_BF16_INSTRUCTIONS)
endif()

# Eigen has a copy for each of those sets. Always optimized, a copy shares no inline function with other code.
function(ringlet_eigen_for set)
  add_library(ringlet_eigen_${set} OBJECT products/eigen/product.cpp)
  target_include_directories(ringlet_eigen_${set} PRIVATE ${RINGLET_INCLUDE_DIR})
  target_link_libraries(ringlet_eigen_${set} PRIVATE Eigen3::Eigen)
  target_compile_definitions(ringlet_eigen_${set} PRIVATE RINGLET_EIGEN=eigen_${set} NDEBUG)
  target_compile_options(ringlet_eigen_${set} PRIVATE -O2 -fno-sanitize=all -w ${ARGN})
  target_sources(ringlet_cpu PRIVATE $<TARGET_OBJECTS:ringlet_eigen_${set}>)
  string(TOUPPER ${set} name)
  set_property(SOURCE products/vendor_gemm.cpp APPEND PROPERTY COMPILE_DEFINITIONS RINGLET_HAS_EIGEN_${name})
endfunction()
ringlet_eigen_for(portable)
if(RINGLET_AVX2 AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  ringlet_eigen_for(avx2 -mavx2 -mfma)
endif()
if(RINGLET_AVX512 AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  ringlet_eigen_for(avx512 -mavx512f -mavx512dq -mfma)
endif()
set_property(SOURCE products/vendor_gemm.cpp APPEND PROPERTY COMPILE_DEFINITIONS RINGLET_EIGEN_VERSION="${Eigen3_VERSION}")

# These kernels test their options inside their loops, and count on a copy of the loop for each answer.
file(GLOB branching kernels/*.cpp)
set_source_files_properties(${branching} PROPERTIES COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU>:-funswitch-loops>)

# GCC would join the loads of neighbouring fields, which then wait for all earlier stores.
set_property(SOURCE kernels/map.cpp products/pack.cpp APPEND PROPERTY COMPILE_OPTIONS -fno-tree-slp-vectorize)

# A short loop that starts late in a cache line is up to 7% slower.
set_property(SOURCE products/tile.cpp APPEND PROPERTY COMPILE_OPTIONS -falign-loops=64)

# Unoptimized, the register tile keeps its sums in checked memory, and a sanitized test takes many minutes.
if(RINGLET_SANITIZE)
  set_property(SOURCE products/tile.cpp APPEND PROPERTY COMPILE_OPTIONS -O2)
endif()
