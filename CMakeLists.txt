cmake_minimum_required(VERSION 3.22)
project(ringlet VERSION 0.1.0 LANGUAGES C CXX)

option(RINGLET_CUDA "Build the cuda device when a CUDA toolkit is found" ON)
option(RINGLET_SIM "Build the sim device, which runs the CUDA kernels on the CPU" ON)
option(RINGLET_GLOO "Build CPU collectives across hosts" ON)
option(RINGLET_IMAGES "Build image decoding and image_ddp" ON)
option(RINGLET_TEXT "Build the tokenizer and gpt2_ddp" ON)
option(RINGLET_DOWNLOAD "Build --download" ON)
option(RINGLET_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(RINGLET_WERROR "Treat compiler warnings as errors" OFF)
option(RINGLET_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

include(cmake/compiler.cmake)
include(cmake/targets.cmake)

find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

# A folder may use only the folders before it.
foreach(folder core cpu cuda comm layers data train)
  add_subdirectory(ringlet/${folder})
endforeach()
add_subdirectory(apps)
include(cmake/package.cmake)

if(RINGLET_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
