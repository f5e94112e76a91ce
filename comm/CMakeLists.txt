ringlet_library(comm SOURCES *.cpp control/*.cpp shm/*.cpp nccl/*.cpp LINK ringlet_core)
# Only its headers: the library is opened when ranks meet over TCP.
find_path(RINGLET_OPENSSL_INCLUDE openssl/hmac.h REQUIRED)
target_include_directories(ringlet_comm SYSTEM PRIVATE ${RINGLET_OPENSSL_INCLUDE})
# At -O2, GCC leaves the ring's additions scalar.
set_source_files_properties(shm/ring.cpp PROPERTIES COMPILE_OPTIONS $<$<NOT:$<BOOL:${RINGLET_SANITIZE}>>:-O3>)

if(RINGLET_GLOO)
  find_path(RINGLET_GLOO_INCLUDE gloo/allreduce.h)
  find_library(RINGLET_GLOO_LIBRARY gloo)
  if(NOT RINGLET_GLOO_INCLUDE OR NOT RINGLET_GLOO_LIBRARY)
    message(FATAL_ERROR "Gloo was not found: install libgloo-dev, or configure with -DRINGLET_GLOO=OFF")
  endif()
  target_sources(ringlet_comm PRIVATE gloo/group.cpp)
  target_include_directories(ringlet_comm SYSTEM PRIVATE ${RINGLET_GLOO_INCLUDE})
  target_link_libraries(ringlet_comm PRIVATE ${RINGLET_GLOO_LIBRARY})
else()
  target_sources(ringlet_comm PRIVATE gloo/absent.cpp)
endif()
