ringlet_library(core SOURCES *.cpp ops/*.cpp LINK fmt::fmt Threads::Threads ${CMAKE_DL_LIBS})
set_source_files_properties(version.cpp PROPERTIES COMPILE_DEFINITIONS RINGLET_VERSION="${PROJECT_VERSION}")
