ringlet_library(data SOURCES *.cpp LINK ringlet_core)

if(RINGLET_TEXT)
  add_subdirectory(text)
endif()
