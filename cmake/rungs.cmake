# Adds a user's rungs to the ladders: in this tree, in a project that fetches it, or from the installed package.

if(NOT COMMAND ringlet_gpu_sources)
  include(${CMAKE_CURRENT_LIST_DIR}/devices.cmake)
endif()

# ringlet_rungs(<target> <sources...>)
#
# Compiles the sources into a program that links Ringlet, for each device that both Ringlet and this machine can
# build. A training program then uses a rung wherever that says it suits.
macro(ringlet_rungs target)
  if(NOT TARGET ringlet_cuda)
    # The installed library keeps its copy of the CUDA runtime to itself, so the program needs another.
    get_target_property(ringlet_installed_devices ringlet::kernel_bench RINGLET_DEVICES)
    ringlet_find_devices(${ringlet_installed_devices})
    if(cuda IN_LIST RINGLET_GPU_DEVICES)
      target_link_libraries(${target} PRIVATE ${RINGLET_CUDA_RUNTIME} ${CMAKE_DL_LIBS} rt pthread)
    endif()
  endif()
  ringlet_gpu_sources(${target} SOURCES ${ARGN})
endmacro()

# ringlet_kernel_bench(<name> <sources...>) makes a kernel_bench that has these rungs too.
macro(ringlet_kernel_bench name)
  add_executable(${name})
  set_target_properties(${name} PROPERTIES LINKER_LANGUAGE CXX)
  target_link_libraries(${name} PRIVATE ringlet::kernel_bench)
  ringlet_rungs(${name} ${ARGN})
endmacro()
