cmake_minimum_required(VERSION 3.28)
if(SKBUILD)
  include(cmake/python_environment.cmake)
endif()
project(ommat VERSION 0.1.0 LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# Most of a file's cost is its headers, so files are compiled in batches. Private names must differ within a module.
set(CMAKE_UNITY_BUILD ON CACHE BOOL "Compile several files at once")
set(CMAKE_UNITY_BUILD_BATCH_SIZE 12)
set(CMAKE_OPTIMIZE_DEPENDENCIES ON)  # a module does not wait for those below it
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")

option(OMMAT_WERROR "Treat compiler warnings as errors" OFF)
set(OMMAT_SANITIZE "" CACHE STRING "Sanitizers to build with, as -fsanitize takes them")
set(OMMAT_TRIM_ENVIRONMENT "" CACHE PATH "A conda environment, of whose libraries programs load only those that ommat calls")
set(OMMAT_WHEEL_PYTHONS "" CACHE STRING "The folders of Python.h to build the wheels' modules with; ./run wheel sets it")

# A fused multiply-add rounds once, so only the kernels' authors may ask for one: results must not depend on inlining.
add_compile_options(-ffp-contract=off -Wall -Wextra -Wno-missing-field-initializers
                    $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
  add_compile_options(-fsigned-char)  # as on x86, where all the tests run
endif()
if(OMMAT_WERROR)
  add_compile_options(-Werror)
endif()
if(OMMAT_SANITIZE)
  add_compile_options(-fsanitize=${OMMAT_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${OMMAT_SANITIZE})
endif()
if(OMMAT_TRIM_ENVIRONMENT)
  # Not for the Python module, which shares its process with packages that need the whole libraries.
  add_link_options("$<$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>:LINKER:-rpath,${PROJECT_BINARY_DIR}/lib>")
endif()

include(cmake/requirements.cmake)
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(fmt REQUIRED)  # std::format would be compiled anew in every file, which doubles the build

include(cmake/modules.cmake)
foreach(module IN LISTS OMMAT_MODULES)
  if(EXISTS "${PROJECT_SOURCE_DIR}/src/${module}/CMakeLists.txt")
    add_subdirectory(src/${module})
  endif()
endforeach()
if(CMAKE_BUILD_TYPE STREQUAL "Release" AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  include(cmake/build_time.cmake)
endif()

if(SKBUILD)
  install(TARGETS ommat ommat-pdf RUNTIME DESTINATION "${SKBUILD_SCRIPTS_DIR}")
  install(TARGETS _core ommat-pdf DESTINATION ommat)
  return()
endif()

if(OMMAT_WHEEL_PYTHONS)
  include(packaging/wheel/targets.cmake)
endif()

# Tests and benchmarks are built only when asked for, by the targets of those names. ./run installs GoogleTest then.
find_package(GTest QUIET)
if(GTest_FOUND)
  enable_testing()
  add_subdirectory(tests EXCLUDE_FROM_ALL)
  add_subdirectory(benchmarks EXCLUDE_FROM_ALL)
endif()
