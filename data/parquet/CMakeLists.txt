# Arrow is 60 MB of libraries, so only a plug-in links it, and only a Parquet file loads the plug-in.
set(RINGLET_ARROW_HINTS $ENV{XDG_CACHE_HOME}/ringlet/arrow $ENV{HOME}/.cache/ringlet/arrow $ENV{CONDA_PREFIX})
option(RINGLET_PARQUET "Read Parquet when Apache Arrow is found" ON)
find_path(RINGLET_ARROW_INCLUDE parquet/file_reader.h HINTS ${RINGLET_ARROW_HINTS} PATH_SUFFIXES include)
if(NOT RINGLET_PARQUET OR NOT RINGLET_ARROW_INCLUDE)
  message(STATUS "Building without Parquet (scripts/install-arrow.sh installs Apache Arrow)")
  return()
endif()
find_library(RINGLET_ARROW_LIBRARY arrow HINTS ${RINGLET_ARROW_INCLUDE}/../lib REQUIRED)
find_library(RINGLET_PARQUET_LIBRARY parquet HINTS ${RINGLET_ARROW_INCLUDE}/../lib REQUIRED)

add_library(ringlet_parquet MODULE plugin.cpp)
target_include_directories(ringlet_parquet PRIVATE ${RINGLET_INCLUDE_DIR})
target_include_directories(ringlet_parquet SYSTEM PRIVATE ${RINGLET_ARROW_INCLUDE})
target_link_libraries(ringlet_parquet PRIVATE ${RINGLET_PARQUET_LIBRARY} ${RINGLET_ARROW_LIBRARY})
target_compile_options(ringlet_parquet PRIVATE -O0)  # the work is done inside Arrow
set_target_properties(ringlet_parquet PROPERTIES
  PREFIX "" OUTPUT_NAME parquet LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/ringlet
  INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS ringlet_parquet LIBRARY DESTINATION lib/ringlet)
