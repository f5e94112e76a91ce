if(NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()

# The CMakeLists.txt of own_model/ and of vision/ build the same files as projects of their own.
ringlet_program(own_model SOURCES own_model/main.cpp LINK ringlet_train)
ringlet_program(vit SOURCES vision/vit.cpp LINK ringlet_train)
ringlet_program(unet SOURCES vision/unet.cpp LINK ringlet_train)
ringlet_program(tour SOURCES tour/main.cpp LINK ringlet_train)

# exercise_NAME checks the student's file, and solution_NAME ours.
foreach(name op all_reduce)
  ringlet_library(check_${name} SOURCES exercises/${name}/check.cpp LINK ringlet_train)
  target_include_directories(ringlet_check_${name} PUBLIC ${PROJECT_SOURCE_DIR})
  foreach(kind exercise solution)
    ringlet_program(${kind}_${name} SOURCES exercises/${name}/${kind}.cpp LINK ringlet_check_${name})
  endforeach()
endforeach()
file(GLOB kernel_exercises CONFIGURE_DEPENDS exercises/*/CMakeLists.txt)
foreach(list ${kernel_exercises})
  get_filename_component(folder ${list} DIRECTORY)
  add_subdirectory(${folder})
endforeach()

if(RINGLET_IMAGES)
  find_package(PNG REQUIRED)
  ringlet_program(gan SOURCES gan/*.cpp LINK ringlet_train PNG::PNG)
endif()
