# A project of its own, which scripts/fuzz.sh builds with clang: the parsers alone, and one program for all targets.
cmake_minimum_required(VERSION 3.22)
project(ringlet_fuzzer CXX)
set(CMAKE_CXX_STANDARD 20)
get_filename_component(root ${PROJECT_SOURCE_DIR}/../../.. ABSOLUTE)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/ringlet)
foreach(folder core comm io data)
  file(CREATE_LINK ${root}/${folder} ${PROJECT_BINARY_DIR}/ringlet/${folder} SYMBOLIC)
endforeach()

set(patterns
    tests/fuzz/libfuzzer/main.cpp tests/fuzz/target.cpp tests/fuzz/targets/*.cpp
    core/file.cpp core/memory_limit.cpp core/printable.cpp core/shared_library.cpp
    io/checksum.cpp io/common.cpp io/npy.cpp io/pickle.cpp io/safetensors.cpp io/tensor_file.cpp io/torch_*.cpp
    io/zip_archive.cpp
    data/bytes.cpp data/class_names.cpp data/encoding.cpp data/image.cpp data/pixel_scale.cpp
    data/formats/exif.cpp data/formats/pnm.cpp data/formats/raster.cpp
    data/readers/arrays.cpp data/readers/assemble.cpp data/readers/classes.cpp data/readers/folders.cpp
    data/readers/idx*.cpp data/readers/known_sets.cpp data/readers/split_*.cpp
    data/text/pattern.cpp data/text/tokenizer*.cpp data/text/unicode.cpp
    comm/control/key.cpp comm/control/ledger.cpp comm/control/torch_store.cpp comm/control/watchdog.cpp
    comm/control/wire.cpp core/tensor.cpp)
list(TRANSFORM patterns PREPEND ${root}/)
file(GLOB sources CONFIGURE_DEPENDS ${patterns})

set(sanitizers -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
add_executable(fuzzer ${sources})
target_include_directories(fuzzer PRIVATE ${root} ${PROJECT_BINARY_DIR})
target_compile_definitions(fuzzer PRIVATE RINGLET_FUZZ_FOLDER="${root}/tests/fuzz" RINGLET_ZIP_FILE="libzip.so" _GLIBCXX_ASSERTIONS)
target_compile_options(fuzzer PRIVATE ${sanitizers} -O1 -gline-tables-only)
# These files also hold writers and the like. No target calls them, so what they need is left out.
target_link_options(fuzzer PRIVATE ${sanitizers} -no-pie LINKER:--unresolved-symbols=ignore-in-object-files)
target_link_libraries(fuzzer PRIVATE fmt deflate z utf8proc pcre2-8)
