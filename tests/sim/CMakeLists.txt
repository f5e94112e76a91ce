if(sim IN_LIST RINGLET_GPU_DEVICES)
  ringlet_test(sim SOURCES *_test.cpp LINK ringlet_cuda)
  ringlet_gpu_sources(sim_test DEVICES sim SOURCES *_test.cu)
endif()

# What the simulator believes about the hardware, in a form that a real GPU can confirm.
if(cuda IN_LIST RINGLET_GPU_DEVICES)
  ringlet_test(intrinsics_cuda SOURCES fixture.hpp LINK ringlet_cuda)
  ringlet_gpu_sources(intrinsics_cuda_test DEVICES cuda SOURCES intrinsics_test.cu)
endif()
