find_package(ZLIB REQUIRED)
find_library(RINGLET_CSV csv REQUIRED)
find_library(RINGLET_UTF8PROC utf8proc REQUIRED)

ringlet_library(data SOURCES *.cpp readers/*.cpp formats/raster.cpp LINK ringlet_io)
target_link_libraries(ringlet_data PRIVATE ${RINGLET_DEFLATE} nlohmann_json::nlohmann_json)
target_link_libraries(ringlet_data PRIVATE ZLIB::ZLIB ${RINGLET_CSV} ${RINGLET_UTF8PROC})
# Parsing a few fields takes microseconds; optimizing the JSON parser takes half a minute.
set_source_files_properties(reading_rules.cpp readers/parquet_set.cpp PROPERTIES COMPILE_OPTIONS ${RINGLET_QUICK_BUILD})
# At -O2 the compiler would not vectorize the loops of resizing.
set_source_files_properties(resize.cpp PROPERTIES COMPILE_OPTIONS -O3)

if(RINGLET_IMAGES)
  find_package(JPEG REQUIRED)
  find_package(PNG REQUIRED)
  find_package(TIFF REQUIRED)
  find_library(RINGLET_WEBP webp REQUIRED)
  find_library(RINGLET_WEBP_DEMUX webpdemux REQUIRED)
  find_path(RINGLET_STB stb/stb_image.h REQUIRED)
  target_sources(ringlet_data PRIVATE formats/bmp.cpp formats/exif.cpp formats/gif.cpp formats/jpeg.cpp
                                      formats/png.cpp formats/pnm.cpp formats/tiff.cpp formats/webp.cpp)
  target_include_directories(ringlet_data SYSTEM PRIVATE ${RINGLET_STB})
  target_link_libraries(ringlet_data PRIVATE JPEG::JPEG PNG::PNG TIFF::TIFF ${RINGLET_WEBP} ${RINGLET_WEBP_DEMUX})
else()
  target_sources(ringlet_data PRIVATE formats/absent.cpp)
endif()

if(RINGLET_DOWNLOAD)
  # Only their headers: the libraries are opened when a download starts.
  find_package(CURL REQUIRED)
  find_package(OpenSSL REQUIRED)
  target_sources(ringlet_data PRIVATE download/download.cpp)
  target_include_directories(ringlet_data SYSTEM PRIVATE ${CURL_INCLUDE_DIRS} ${OPENSSL_INCLUDE_DIR})
else()
  target_sources(ringlet_data PRIVATE download/absent.cpp)
endif()

add_subdirectory(parquet)

if(RINGLET_TEXT)
  add_subdirectory(text)
endif()
