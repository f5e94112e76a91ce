ringlet_test(io SOURCES *.cpp LINK ringlet_train)
set_source_files_properties(npy_test.cpp PROPERTIES
                            COMPILE_DEFINITIONS RINGLET_FUZZ_FOLDER="${PROJECT_SOURCE_DIR}/tests/fuzz")
