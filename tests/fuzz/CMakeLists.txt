# A project of its own, as it needs clang and none of the Rust libraries. ./run beside it builds and runs it.
cmake_minimum_required(VERSION 3.28)
project(ommat_fuzz VERSION 0 LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
add_compile_options(-O1 -gline-tables-only -D_GLIBCXX_ASSERTIONS -fsanitize=fuzzer-no-link,address,undefined
                    -fno-sanitize-recover=all)
add_link_options(-fsanitize=fuzzer,address,undefined)

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(LibArchive REQUIRED)
find_package(pugixml REQUIRED)

cmake_path(SET root NORMALIZE "${CMAKE_CURRENT_SOURCE_DIR}/../..")
include("${root}/cmake/modules.cmake")
include_directories("${root}/src")
add_subdirectory("${root}/src/base" base)
add_subdirectory("${root}/src/media" media)

# The program NAME, from NAME_fuzzer.cpp and the sources of src/ that follow.
function(ommat_fuzzer name)
  list(TRANSFORM ARGN PREPEND "${root}/src/")
  add_executable(${name} ${name}_fuzzer.cpp ${ARGN})
  target_link_libraries(${name} PRIVATE ommat_base)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY bin)
endfunction()

ommat_fuzzer(durations)
ommat_fuzzer(event_stream policy/event_stream.cpp)
ommat_fuzzer(manifests admission/manifest_json.cpp policy/memory_plan.cpp)
ommat_fuzzer(safetensors models/safetensors.cpp)
set(archive_sources storage/archive.cpp storage/archive_reader.cpp storage/range_reader.cpp storage/zip_directory.cpp)
ommat_fuzzer(archives ${archive_sources})
ommat_fuzzer(tables tables/csv_layout.cpp tables/csv_record.cpp tables/csv_table.cpp tables/table.cpp
             tables/json_table.cpp tables/lines.cpp tables/xlsx_number.cpp tables/xlsx_parts.cpp tables/xlsx_table.cpp
             ${archive_sources})
foreach(name IN ITEMS archives tables)
  target_link_libraries(${name} PRIVATE LibArchive::LibArchive pugixml::pugixml)
endforeach()
foreach(name IN ITEMS pictures recordings)
  ommat_fuzzer(${name})
  target_link_libraries(${name} PRIVATE ommat_media)
endforeach()
