# The two examples as a project of their own, against an installed Ringlet.
cmake_minimum_required(VERSION 3.22)
project(vision LANGUAGES CXX)
find_package(ringlet REQUIRED)

foreach(program vit unet)
  add_executable(${program} ${program}.cpp)
  target_link_libraries(${program} PRIVATE ringlet::ringlet)
endforeach()
