ringlet_test(fuzz SOURCES *.cpp LINK ringlet_train ${RINGLET_DEFLATE})
target_compile_definitions(fuzz_test PRIVATE RINGLET_FUZZ_SEEDS="${CMAKE_CURRENT_SOURCE_DIR}/seeds")
