ringlet_program(strided_bench SOURCES main.cpp LINK ringlet_train)
