ringlet_library(core SOURCES *.cpp ops/*.cpp LINK fmt::fmt Threads::Threads ${CMAKE_DL_LIBS})
