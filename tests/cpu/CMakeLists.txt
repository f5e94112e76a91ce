ringlet_test(cpu SOURCES *.cpp LINK ringlet_cpu)
