ringlet_test(io SOURCES *.cpp LINK ringlet_train)
