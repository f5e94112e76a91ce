find_library(RINGLET_DEFLATE deflate REQUIRED)
# Only its headers: the library is opened when an archive is, under the name that linking would have given.
find_library(RINGLET_ZIP zip REQUIRED)
file(REAL_PATH ${RINGLET_ZIP} zip_path)
string(REGEX MATCH "libzip\\.so\\.[0-9]+" zip_file ${zip_path})
if(NOT zip_file)
  message(FATAL_ERROR "${RINGLET_ZIP} is not a shared libzip: install libzip-dev, or name one with -DRINGLET_ZIP")
endif()
set(RINGLET_ZIP_FILE ${zip_file} CACHE INTERNAL "")

ringlet_library(io SOURCES *.cpp LINK ringlet_core)
target_link_libraries(ringlet_io PRIVATE nlohmann_json::nlohmann_json ${RINGLET_DEFLATE} ${RINGLET_UTF8PROC})
get_filename_component(zip_folder ${zip_path} DIRECTORY)
target_link_directories(ringlet_io INTERFACE $<BUILD_INTERFACE:${zip_folder}>)  # an unusual one joins the run path
set_source_files_properties(zip_archive.cpp PROPERTIES COMPILE_DEFINITIONS RINGLET_ZIP_FILE="${RINGLET_ZIP_FILE}")
# Parsing a header takes microseconds; optimizing the JSON parser takes half a minute.
set_source_files_properties(json_text.cpp safetensors.cpp PROPERTIES COMPILE_OPTIONS ${RINGLET_QUICK_BUILD})
