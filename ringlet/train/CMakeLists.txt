find_package(CLI11 REQUIRED)
find_library(RINGLET_DEFLATE deflate REQUIRED)

ringlet_library(train SOURCES *.cpp launch/*.cpp formats/*.cpp report/*.cpp classification/*.cpp
  LINK ringlet_core ringlet_cpu ringlet_cuda ringlet_comm ringlet_layers ringlet_data)
target_link_libraries(ringlet_train PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json ${RINGLET_DEFLATE})
set_source_files_properties(version.cpp PROPERTIES COMPILE_DEFINITIONS RINGLET_VERSION="${PROJECT_VERSION}")
# Parsing flags and headers takes microseconds; optimizing CLI11 and the JSON parser takes half a minute.
set_source_files_properties(flags.cpp json_text.cpp formats/safetensors.cpp classification/model_card.cpp
  PROPERTIES COMPILE_OPTIONS -O0)

if(RINGLET_TEXT)
  add_subdirectory(language)
endif()
