# What shortens a release's build, which is most of a user's first run.

# These do a request's arithmetic, or touch its every pixel or token. The others mostly wait for those and for I/O, and
# compile sooner at -O1.
set(hot_modules admission base engine kernels media models policy resize similar simd stream text)
set(cold_level -O1)
if(OMMAT_SANITIZE)
  set(cold_level -O0)  # optimising the sanitizers' checks takes longer than it saves the tests
endif()

# Makes KIND_headers, for targets to reuse: the common headers and HEADERS, precompiled for units with these OPTIONS.
find_package(nlohmann_json REQUIRED)
function(ommat_precompile kind)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "HEADERS;OPTIONS")
  file(CONFIGURE OUTPUT headers.cpp CONTENT "")
  add_library(${kind}_headers OBJECT EXCLUDE_FROM_ALL "${CMAKE_CURRENT_BINARY_DIR}/headers.cpp")
  set_target_properties(${kind}_headers PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  target_link_libraries(${kind}_headers PRIVATE fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)
  target_compile_options(${kind}_headers PRIVATE ${arg_OPTIONS})
  target_precompile_headers(${kind}_headers PRIVATE <algorithm> <chrono> <condition_variable> <filesystem> <fmt/format.h>
                            <fmt/ranges.h> <functional> <map> <set> <stop_token> <thread> ${arg_HEADERS})
endfunction()

ommat_precompile(hot HEADERS <nlohmann/json.hpp>)
ommat_precompile(cold HEADERS <nlohmann/json.hpp> OPTIONS ${cold_level})
get_target_property(vector_options ommat_kernels COMPILE_OPTIONS)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
  ommat_precompile(vector HEADERS <arm_neon.h> OPTIONS ${vector_options})
else()
  ommat_precompile(vector HEADERS <x86intrin.h> OPTIONS ${vector_options})
endif()

foreach(module IN LISTS OMMAT_MODULES)
  get_target_property(type ommat_${module} TYPE)
  if(type STREQUAL "INTERFACE_LIBRARY")
    continue()
  endif()
  set(kind hot)
  if(module MATCHES "^(kernels|resize)$")
    set(kind vector)
  elseif(NOT module IN_LIST hot_modules)
    set(kind cold)
    target_compile_options(ommat_${module} PRIVATE ${cold_level})
  endif()
  # Each batch instantiates the same templates again, so a module is one batch.
  set_target_properties(ommat_${module} PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
  target_precompile_headers(ommat_${module} REUSE_FROM ${kind}_headers)
  target_compile_options(ommat_${module} PRIVATE --param=ggc-min-heapsize=400000)  # KiB before GCC collects garbage
endforeach()
