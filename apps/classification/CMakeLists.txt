ringlet_library(classification SOURCES *.cpp LINK ringlet_train)
target_link_libraries(ringlet_classification PRIVATE nlohmann_json::nlohmann_json)
# Their JSON is a few lines long.
set_source_files_properties(files_beside.cpp model_card.cpp PROPERTIES COMPILE_OPTIONS ${RINGLET_QUICK_BUILD})
if(TARGET ringlet_parquet)
  add_dependencies(ringlet_classification ringlet_parquet)
endif()
