find_package(CLI11 REQUIRED)

ringlet_library(train SOURCES *.cpp explain/*.cpp report/*.cpp LINK ringlet_launch ringlet_io ringlet_layers ringlet_data)
target_link_libraries(ringlet_train PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)
# Parsing flags takes microseconds; optimizing CLI11 takes half a minute.
set_source_files_properties(command_line.cpp flags.cpp flag_kinds.cpp run_description.cpp PROPERTIES COMPILE_OPTIONS ${RINGLET_QUICK_BUILD})
# A page is put together once. Only reading the log and joining its points take time.
set_source_files_properties(report/class_sections.cpp report/html.cpp report/page.cpp report/run_sections.cpp
                            report/time_section.cpp run_report.cpp PROPERTIES COMPILE_OPTIONS ${RINGLET_QUICK_BUILD})
