# The library that other projects link, `cmake --install`, and the Debian package.

# Inside another project, Ringlet is linked statically, so that an installed program has nothing to look for.
# Only what that project links or names is built, and nothing is installed.
if(NOT PROJECT_IS_TOP_LEVEL)
  add_library(ringlet INTERFACE)
  add_library(ringlet::ringlet ALIAS ringlet)
  target_link_libraries(ringlet INTERFACE ringlet_train)
  target_compile_features(ringlet INTERFACE cxx_std_20)
  set_property(DIRECTORY PROPERTY EXCLUDE_FROM_ALL ON)
  return()
endif()

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# One shared library holds all folders, so that a user's project needs none of their dependencies but fmt.
add_library(ringlet SHARED $<TARGET_OBJECTS:ringlet_core>)
add_library(ringlet::ringlet ALIAS ringlet)
set(folders ringlet_train ringlet_launch ringlet_data ringlet_layers ringlet_io ringlet_comm ringlet_cuda ringlet_cpu)
set(archives ${folders})
list(TRANSFORM archives REPLACE ".+" "$<TARGET_FILE:\\0>")
target_link_libraries(ringlet PUBLIC fmt::fmt
                      PRIVATE -Wl,--whole-archive ${archives} -Wl,--no-whole-archive ${folders})
target_link_options(ringlet PRIVATE LINKER:-Bsymbolic-functions)
target_include_directories(ringlet PUBLIC $<BUILD_INTERFACE:${RINGLET_INCLUDE_DIR}>
                                          $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(ringlet PUBLIC cxx_std_20)
set_target_properties(ringlet PROPERTIES LINKER_LANGUAGE CXX VERSION ${PROJECT_VERSION}
                      SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# Every installed name is a promise, so only ringlet.hpp and what it includes are installed.
set(unread ringlet.hpp)
set(public_headers "")
while(unread)
  list(POP_FRONT unread header)
  if(NOT header IN_LIST public_headers)
    list(APPEND public_headers ${header})
    file(STRINGS ${header} includes REGEX "^#include <ringlet/")
    list(TRANSFORM includes REPLACE "#include <ringlet/(.+)>.*" "\\1")
    list(APPEND unread ${includes})
    get_filename_component(folder ${header} DIRECTORY)
    install(FILES ${header} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/ringlet/${folder})
  endif()
endwhile()

foreach(program mnist_ddp toy_ddp image_ddp gpt2_ddp compare_runs comm_bench kernel_bench)
  if(TARGET ${program})
    install(TARGETS ${program})
  endif()
endforeach()
install(FILES README.md TYPE DOC)
install(DIRECTORY docs TYPE DOC)

set(config_folder ${CMAKE_INSTALL_LIBDIR}/cmake/ringlet)
install(TARGETS ringlet EXPORT ringlet)
install(EXPORT ringlet NAMESPACE ringlet:: FILE ringlet-targets.cmake DESTINATION ${config_folder})
write_basic_package_version_file(ringlet-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/ringlet-config.cmake ${PROJECT_BINARY_DIR}/ringlet-config-version.cmake DESTINATION ${config_folder})

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Data-parallel deep-learning trainer in C++ and CUDA")
set(CPACK_PACKAGE_CONTACT "The Ringlet developers")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# The headers include fmt, and OpenSSL and libzip are opened on first use. What is linked is found by itself.
string(REPLACE ".so." "" zip_package ${RINGLET_ZIP_FILE})
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libfmt-dev, libssl3, ${zip_package}")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libcurl4, ca-certificates")  # --download opens them
set(CPACK_DEBIAN_PACKAGE_SUGGESTS dataset-fashion-mnist)
include(CPack)
