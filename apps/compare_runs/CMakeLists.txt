ringlet_program(compare_runs SOURCES *.cpp LINK ringlet_train)
