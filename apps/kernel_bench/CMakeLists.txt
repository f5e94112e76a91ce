# The cases, their references and the devices are a library, which the kernels' tests use too.
ringlet_library(bench SOURCES case.cpp shapes.cpp reference.cpp workload.cpp LINK ringlet_cuda)
ringlet_gpu_sources(ringlet_bench SOURCES gpu_rig.cpp)

ringlet_program(kernel_bench SOURCES main.cpp cpu_rig.cpp measure.cpp report.cpp plot.cpp
                LINK ringlet_bench ringlet_train)
foreach(device ${RINGLET_GPU_DEVICES})
  string(TOUPPER ${device} name)
  target_compile_definitions(kernel_bench PRIVATE RINGLET_HAS_${name})
endforeach()
# The loop that finds the processor's peak needs fused multiply-adds.
set_source_files_properties(cpu_rig.cpp PROPERTIES COMPILE_OPTIONS -ffp-contract=fast)
