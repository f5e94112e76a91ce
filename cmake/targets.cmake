# The three kinds of target: a folder's library, a program and a test suite.

# ringlet_library(<name> SOURCES <globs...> [LINK <targets...>]) makes ringlet_<name>.
function(ringlet_library name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LINK" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS ${ARG_SOURCES})
  add_library(ringlet_${name} STATIC ${sources})
  target_include_directories(ringlet_${name} PUBLIC $<BUILD_INTERFACE:${RINGLET_INCLUDE_DIR}>)
  target_link_libraries(ringlet_${name} PUBLIC ${ARG_LINK})
  if(TARGET ringlet_headers)
    target_precompile_headers(ringlet_${name} REUSE_FROM ringlet_headers)
  endif()
endfunction()

# ringlet_program(<name> SOURCES <globs...> LINK <targets...>) makes bin/<name>.
function(ringlet_program name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LINK" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS ${ARG_SOURCES})
  add_executable(${name} ${sources})
  target_link_libraries(${name} PRIVATE ${ARG_LINK})
endfunction()

# ringlet_test(<name> SOURCES <globs...> LINK <targets...>) makes the doctest suite bin/<name>_test.
# The target ringlet_suites builds them all.
function(ringlet_test name)
  ringlet_program(${name}_test ${ARGN})
  target_link_libraries(${name}_test PRIVATE ringlet_test_main)
  # Test code spends its time in the libraries; unoptimized, it builds several times faster.
  target_compile_options(${name}_test PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O0>)
  add_dependencies(ringlet_suites ${name}_test)
  add_test(NAME ${name} COMMAND ${name}_test)
  set_tests_properties(${name} PROPERTIES TIMEOUT 900 SKIP_RETURN_CODE 77)
endfunction()
