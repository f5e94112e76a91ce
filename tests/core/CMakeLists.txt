ringlet_test(core SOURCES *.cpp LINK ringlet_cpu ringlet_layers)
