ringlet_program(mnist_ddp SOURCES *.cpp LINK ringlet_classification)
