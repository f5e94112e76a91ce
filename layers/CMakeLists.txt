ringlet_library(layers SOURCES *.cpp */*.cpp LINK ringlet_core)
