ringlet_program(comm_bench SOURCES *.cpp LINK ringlet_train)
