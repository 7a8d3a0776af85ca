# What shortens a release's build, which is most of a user's first run.

# These do a request's arithmetic, or touch its every pixel or token. The others mostly wait for those and for I/O, and
# compile sooner at -O1.
set(hot_modules admission base engine kernels media models policy resize similar simd stream text)
set(cold_level -O1)
if(OMMAT_SANITIZE)
  set(cold_level -O0)  # optimising the sanitizers' checks takes longer than it saves the tests
endif()

# A precompiled header serves one level of optimisation.
find_package(nlohmann_json REQUIRED)
file(CONFIGURE OUTPUT headers.cpp CONTENT "")
foreach(kind hot cold)
  add_library(${kind}_headers OBJECT "${PROJECT_BINARY_DIR}/headers.cpp")
  set_target_properties(${kind}_headers PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  target_link_libraries(${kind}_headers PRIVATE fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)
  target_precompile_headers(${kind}_headers PRIVATE <algorithm> <chrono> <condition_variable> <filesystem> <fmt/format.h>
                            <fmt/ranges.h> <functional> <map> <nlohmann/json.hpp> <set> <stop_token> <thread>)
endforeach()
target_compile_options(cold_headers PRIVATE ${cold_level})

foreach(module IN LISTS OMMAT_MODULES)
  set(kind hot)
  if(NOT module IN_LIST hot_modules)
    set(kind cold)
    target_compile_options(ommat_${module} PRIVATE ${cold_level})
  endif()
  get_target_property(is_batched ommat_${module} UNITY_BUILD)
  if(is_batched)
    # Each batch instantiates the same templates again, so a module is one batch.
    set_target_properties(ommat_${module} PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
    target_precompile_headers(ommat_${module} REUSE_FROM ${kind}_headers)
    target_compile_options(ommat_${module} PRIVATE --param=ggc-min-heapsize=400000)  # KiB before GCC collects garbage
  endif()
endforeach()
