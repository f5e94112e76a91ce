find_package(doctest REQUIRED)
include_directories(${PROJECT_SOURCE_DIR} ${RINGLET_INCLUDE_DIR})

add_library(ringlet_test_main STATIC support/main.cpp)
target_compile_definitions(ringlet_test_main PUBLIC DOCTEST_CONFIG_SUPER_FAST_ASSERTS)
target_compile_options(ringlet_test_main PRIVATE -O0)
target_link_libraries(ringlet_test_main PUBLIC doctest::doctest)

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite ${suites})
  get_filename_component(folder ${suite} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
