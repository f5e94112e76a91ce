# A project that uses Ringlet: an installed one, or with -DRINGLET_GIT_URL=URL, one that it fetches and builds.
cmake_minimum_required(VERSION 3.22)
project(own_model LANGUAGES CXX)

set(RINGLET_GIT_TAG main CACHE STRING "The branch, tag or commit to fetch")
if(RINGLET_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(ringlet GIT_REPOSITORY ${RINGLET_GIT_URL} GIT_TAG ${RINGLET_GIT_TAG})
  FetchContent_MakeAvailable(ringlet)
else()
  find_package(ringlet REQUIRED)
endif()

add_executable(own_model main.cpp)
target_link_libraries(own_model PRIVATE ringlet::ringlet)
install(TARGETS own_model)
