ringlet_library(layers SOURCES *.cpp functional/*.cpp models/*.cpp LINK ringlet_core)

if(RINGLET_EXPORTED)
  file(GLOB_RECURSE exported CONFIGURE_DEPENDS exported/*.cpp)
  list(FILTER exported EXCLUDE REGEX "/absent.cpp$")
  target_sources(ringlet_layers PRIVATE ${exported})
  target_link_libraries(ringlet_layers PRIVATE ringlet_io nlohmann_json::nlohmann_json)
  # This code only chooses which ops to call, and optimizing it would take minutes. A graph's JSON is megabytes long.
  set_source_files_properties(${exported} PROPERTIES COMPILE_OPTIONS ${RINGLET_QUICK_BUILD})
  set_source_files_properties(exported/archive.cpp exported/call.cpp exported/graph.cpp exported/plan.cpp
                              PROPERTIES COMPILE_OPTIONS -O1)
else()
  target_sources(ringlet_layers PRIVATE exported/absent.cpp)
endif()
