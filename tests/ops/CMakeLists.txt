# The table is compiled once, and linked into one suite for each device.
file(GLOB sources CONFIGURE_DEPENDS *.cpp rows/*.cpp)
add_library(ringlet_op_table OBJECT ${sources})
target_link_libraries(ringlet_op_table PUBLIC ringlet_layers ringlet_test_main)
# Finite differences run the references thousands of times.
if(NOT RINGLET_SANITIZE)
  target_compile_options(ringlet_op_table PRIVATE -O1)
endif()
set_source_files_properties(ops_test.cpp chains_test.cpp PROPERTIES COMPILE_OPTIONS -O0)

ringlet_test(ops_cpu SOURCES devices/cpu.cpp algorithms/cpu.cpp LINK ringlet_op_table ringlet_cpu)

foreach(device ${RINGLET_GPU_DEVICES})
  ringlet_test(ops_${device} SOURCES devices/${device}.cpp LINK ringlet_op_table ringlet_cuda)
  ringlet_gpu_sources(ops_${device}_test DEVICES ${device} SOURCES algorithms/gpu.cpp)
endforeach()

if(TARGET cublas_double AND TARGET cudnn_double)
  target_compile_definitions(ops_sim_test PRIVATE RINGLET_HAS_VENDOR_DOUBLES)
  add_dependencies(ops_sim_test ringlet_doubles)
endif()
