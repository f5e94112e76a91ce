find_package(ZLIB REQUIRED)
ringlet_test(data SOURCES *.cpp LINK ZLIB::ZLIB ringlet_data ringlet_layers ringlet_cpu)
