find_library(RINGLET_DEFLATE deflate REQUIRED)
find_library(RINGLET_ZIP zip REQUIRED)

ringlet_library(io SOURCES *.cpp LINK ringlet_core)
target_link_libraries(ringlet_io PRIVATE nlohmann_json::nlohmann_json ${RINGLET_DEFLATE} ${RINGLET_ZIP} ${RINGLET_UTF8PROC})
# Parsing a header takes microseconds; optimizing the JSON parser takes half a minute.
set_source_files_properties(json_text.cpp safetensors.cpp PROPERTIES COMPILE_OPTIONS -O0)
