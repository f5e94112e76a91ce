# Every rung on each device. On a machine without a GPU, the suite for cuda only says so.
foreach(device ${RINGLET_GPU_DEVICES})
  ringlet_test(kernels_${device} SOURCES rungs_test.cpp only_${device}.cpp LINK ringlet_bench)
endforeach()
