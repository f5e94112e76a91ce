ringlet_test(weights SOURCES *.cpp LINK ringlet_train)
