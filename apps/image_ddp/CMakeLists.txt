if(RINGLET_IMAGES)
  ringlet_program(image_ddp SOURCES *.cpp LINK ringlet_classification)
endif()
