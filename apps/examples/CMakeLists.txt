if(NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()

# own_model/CMakeLists.txt builds the same file as a project of its own.
ringlet_program(own_model SOURCES own_model/main.cpp LINK ringlet_train)

if(RINGLET_IMAGES)
  find_package(PNG REQUIRED)
  ringlet_program(gan SOURCES gan/*.cpp LINK ringlet_train PNG::PNG)
endif()
