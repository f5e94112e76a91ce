ringlet_test(train SOURCES *_test.cpp LINK ringlet_train)

# Programs that the Python tests run.
foreach(program reducer_check optimizer_probe loss_probe task_probe)
  ringlet_program(${program} SOURCES ${program}.cpp LINK ringlet_train)
  target_compile_options(${program} PRIVATE -O0)
endforeach()
