ringlet_program(toy_ddp SOURCES *.cpp LINK ringlet_train)
