# Language level, optimization, warnings and sanitizers for every target.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)  # the same objects make the programs and libringlet.so
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
# The kernels are vectorized by hand, so -O3 would only lengthen the build.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
# For sources that run once and are slow to optimize. Not -O0: the linker may hand such a source's copy of a
# template, as of std::string, to all of the program.
set(RINGLET_QUICK_BUILD $<$<AND:$<CONFIG:Release>,$<NOT:$<BOOL:${RINGLET_SANITIZE}>>>:-O1>)

find_program(RINGLET_CCACHE ccache)
if(RINGLET_CCACHE AND PROJECT_IS_TOP_LEVEL)
  # With relative paths in its keys, one cache serves every checkout.
  set(launcher ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1 ${RINGLET_CCACHE})
  set(CMAKE_CXX_COMPILER_LAUNCHER ${launcher})
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${launcher})
endif()

add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-fno-semantic-interposition;-Wall;-Wextra;-Wno-missing-field-initializers>")
if(RINGLET_WERROR)
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Werror>)
endif()

if(RINGLET_SANITIZE)
  # The simulator brings its own instrumentation, which cannot be combined with AddressSanitizer's.
  set(RINGLET_SIM OFF)
  set(RINGLET_CUDA OFF)
  set(CMAKE_CXX_FLAGS_RELEASE "-O0 -g1")
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()
