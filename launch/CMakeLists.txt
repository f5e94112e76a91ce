ringlet_library(launch SOURCES *.cpp LINK ringlet_core ringlet_cpu ringlet_cuda ringlet_comm)
