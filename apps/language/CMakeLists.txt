if(NOT RINGLET_TEXT)
  return()
endif()

ringlet_library(language SOURCES *.cpp LINK ringlet_train ringlet_text)
target_link_libraries(ringlet_language PRIVATE nlohmann_json::nlohmann_json)
# Their JSON is a few lines long.
set_source_files_properties(architecture.cpp model_folder.cpp text_rules.cpp PROPERTIES COMPILE_OPTIONS ${RINGLET_QUICK_BUILD})
