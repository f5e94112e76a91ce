ringlet_library(classification SOURCES *.cpp LINK ringlet_train)
target_link_libraries(ringlet_classification PRIVATE nlohmann_json::nlohmann_json)
set_source_files_properties(model_card.cpp PROPERTIES COMPILE_OPTIONS -O0)  # its JSON is a few lines long
