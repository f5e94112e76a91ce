include_directories(${PROJECT_SOURCE_DIR})  # for <apps/FOLDER/FILE>

file(GLOB programs CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(program ${programs})
  get_filename_component(folder ${program} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
