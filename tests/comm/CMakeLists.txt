ringlet_test(comm SOURCES *_test.cpp LINK ringlet_train)

# Programs that the end-to-end tests start as jobs.
foreach(program collectives_check job_probe)
  ringlet_program(${program} SOURCES ${program}.cpp LINK ringlet_train)
endforeach()

# Compiling it against the real header is the test.
find_path(RINGLET_NCCL_HEADER nccl.h HINTS ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
if(RINGLET_NCCL_HEADER AND CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES)
  target_sources(comm_test PRIVATE nccl_interface.cpp)
  target_include_directories(comm_test SYSTEM PRIVATE ${RINGLET_NCCL_HEADER} ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
endif()
