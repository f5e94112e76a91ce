# Stand-ins for NVIDIA's libraries that run on the simulator. Each is built against the real header, if that is
# installed, and lands in doubles/ under the real library's name.
add_custom_target(ringlet_doubles)
if(NOT sim IN_LIST RINGLET_GPU_DEVICES)
  return()
endif()

find_path(RINGLET_CUDA_INCLUDE cuda_runtime.h HINTS ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES}
          PATHS ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda /opt/cuda PATH_SUFFIXES include NO_CMAKE_SYSTEM_PATH)
find_path(RINGLET_CUDA_INCLUDE cuda_runtime.h)

# pip's wheels carry the headers of the libraries that a toolkit may lack.
set(wheels "")
foreach(prefix $ENV{VIRTUAL_ENV} $ENV{CONDA_PREFIX} $ENV{HOME}/.local /usr/local)
  file(GLOB found ${prefix}/lib/python3*/*-packages/nvidia/*/include)
  list(APPEND wheels ${found})
endforeach()

function(ringlet_double name version header)
  string(TOUPPER RINGLET_${name}_INCLUDE folder)
  if(RINGLET_CUDA_INCLUDE)
    find_path(${folder} ${header} HINTS ${RINGLET_CUDA_INCLUDE} PATHS ${wheels})
  endif()
  if(NOT RINGLET_CUDA_INCLUDE OR NOT ${folder})
    message(STATUS "No ${header}: the tests that need a double of lib${name} are left out")
    return()
  endif()
  add_library(${name}_double MODULE ${ARGN})
  target_include_directories(${name}_double SYSTEM PRIVATE ${${folder}} ${RINGLET_CUDA_INCLUDE})
  target_link_libraries(${name}_double PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
  # So a function that the real header does not declare cannot be defined by mistake.
  target_compile_options(${name}_double PRIVATE -Werror=missing-declarations)
  set_target_properties(${name}_double PROPERTIES OUTPUT_NAME ${name} SUFFIX .so.${version}
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/doubles)
  add_dependencies(ringlet_doubles ${name}_double)
endfunction()

ringlet_double(nccl 2 nccl.h nccl.cpp nccl_room.cpp)
ringlet_double(cublas 13 cublas_v2.h cublas.cpp)
ringlet_double(cudnn 9 cudnn.h cudnn.cpp)

if(TARGET nccl_double)
  ringlet_test(nccl_double SOURCES nccl_test.cpp LINK ringlet_cuda)
  target_compile_definitions(nccl_double_test PRIVATE RINGLET_SIMULATED RINGLET_NCCL_DOUBLE="$<TARGET_FILE:nccl_double>")
  target_include_directories(nccl_double_test SYSTEM PRIVATE ${RINGLET_NCCL_INCLUDE} ${RINGLET_CUDA_INCLUDE})
  add_dependencies(nccl_double_test nccl_double)
  ringlet_program(dropped_subgroups SOURCES dropped_subgroups.cpp LINK ringlet_train)
endif()

if(TARGET cublas_double AND TARGET cudnn_double)
  ringlet_test(vendor SOURCES vendor_test.cpp LINK ringlet_cuda)
  target_compile_definitions(vendor_test PRIVATE RINGLET_SIMULATED)
  add_dependencies(vendor_test cublas_double cudnn_double)
endif()

if(TARGET cudnn_double)
  # Outside doubles/, where CUDA's runtime could take it for a driver.
  add_library(driver_double SHARED driver.cpp)
  set_target_properties(driver_double PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1)
  target_compile_options(driver_double PRIVATE -Werror=missing-declarations)
  ringlet_test(cuda_versions SOURCES versions_test.cpp LINK ringlet_core)
  add_dependencies(cuda_versions_test driver_double cudnn_double)
  target_compile_definitions(cuda_versions_test PRIVATE RINGLET_DRIVER_DOUBLE="$<TARGET_FILE:driver_double>"
                             RINGLET_CUDNN_DOUBLE="$<TARGET_FILE:cudnn_double>")
  foreach(target driver_double cuda_versions_test)
    target_include_directories(${target} SYSTEM PRIVATE ${RINGLET_CUDA_INCLUDE})
  endforeach()
  # Those of the toolkit itself were built for its CUDA.
  foreach(name NCCL CUDNN)
    string(TOLOWER ${name} file)
    find_library(RINGLET_REAL_${name} ${file} PATHS ${RINGLET_CUDA_INCLUDE}/../lib NO_DEFAULT_PATH)
    if(RINGLET_REAL_${name})
      target_compile_definitions(cuda_versions_test PRIVATE RINGLET_REAL_${name}="${RINGLET_REAL_${name}}")
    endif()
  endforeach()
endif()
