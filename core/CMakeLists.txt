find_library(RINGLET_UTF8PROC utf8proc REQUIRED)

ringlet_library(core SOURCES *.cpp */*.cpp LINK fmt::fmt Threads::Threads ${CMAKE_DL_LIBS})
target_link_libraries(ringlet_core PRIVATE ${RINGLET_UTF8PROC})
set_source_files_properties(version.cpp PROPERTIES COMPILE_DEFINITIONS RINGLET_VERSION="${PROJECT_VERSION}")
