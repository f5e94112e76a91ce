ringlet_test(cpu_products SOURCES *.cpp LINK ringlet_cpu)
