ringlet_test(data SOURCES *.cpp LINK ringlet_data ringlet_layers ringlet_cpu)
