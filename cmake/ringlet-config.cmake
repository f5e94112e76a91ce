# Read by find_package(ringlet). It defines the target ringlet::ringlet.
include(CMakeFindDependencyMacro)
find_dependency(fmt)
include(${CMAKE_CURRENT_LIST_DIR}/ringlet-targets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/rungs.cmake OPTIONAL)
