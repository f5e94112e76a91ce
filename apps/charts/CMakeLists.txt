ringlet_library(charts SOURCES *.cpp LINK fmt::fmt)
if(PROJECT_IS_TOP_LEVEL)
  include(GNUInstallDirs)
  install(TARGETS ringlet_charts EXPORT ringlet)  # a part of the kernel_bench that users link
endif()
