find_library(RINGLET_PCRE2 pcre2-8 REQUIRED)

ringlet_library(text SOURCES *.cpp LINK ringlet_data)
target_link_libraries(ringlet_text PRIVATE nlohmann_json::nlohmann_json ${RINGLET_PCRE2})
