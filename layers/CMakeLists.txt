ringlet_library(layers SOURCES *.cpp models/*.cpp LINK ringlet_core)
