include(GoogleTest)

set(tiny_models "${PROJECT_BINARY_DIR}/tiny-models")
add_custom_command(
  OUTPUT "${tiny_models}/vision/config.json"
  COMMAND python "${CMAKE_CURRENT_SOURCE_DIR}/support/tiny_models.py" "${tiny_models}"
  COMMAND python "${CMAKE_CURRENT_SOURCE_DIR}/support/family_models.py" "${tiny_models}"
  DEPENDS support/tiny_models.py support/family_models.py
  COMMENT "Writing the tiny models"
  VERBATIM)
add_custom_target(tests DEPENDS "${tiny_models}/vision/config.json")

# Tests spend their time in the modules, and compile in half the time without optimisation.
add_compile_options(-O0)

# One precompiled header then serves the programs and the libraries here.
set(CMAKE_POSITION_INDEPENDENT_CODE OFF)
if(COMMAND ommat_precompile)
  ommat_precompile(test HEADERS <gmock/gmock.h> <nlohmann/json.hpp>)
  ommat_precompile(tool HEADERS <fstream> <iostream> <nlohmann/json.hpp>)
  target_link_libraries(test_headers PRIVATE GTest::gmock)
endif()
function(reuse_headers target kind)
  if(TARGET ${kind}_headers)
    target_precompile_headers(${target} REUSE_FROM ${kind}_headers)
  endif()
endfunction()

add_library(test_support STATIC support/files.cpp)
target_include_directories(test_support PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}")
target_compile_definitions(test_support PRIVATE OMMAT_TINY_MODELS="${tiny_models}")
target_link_libraries(test_support PUBLIC ommat_base GTest::gtest GTest::gmock)
reuse_headers(test_support test)

# In a module's folder, the files named *_test.cpp make MODULE_test, and each *_tool.cpp a program that pytest drives.
foreach(module IN LISTS OMMAT_MODULES)
  file(GLOB sources CONFIGURE_DEPENDS ${module}/*_test.cpp)
  if(sources)
    add_executable(${module}_test ${sources})
    target_link_libraries(${module}_test PRIVATE ommat_${module} test_support GTest::gtest_main)
    set_target_properties(${module}_test PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
    reuse_headers(${module}_test test)
    gtest_discover_tests(${module}_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)
    add_dependencies(tests ${module}_test)
  endif()
  file(GLOB tools CONFIGURE_DEPENDS ${module}/*_tool.cpp)
  foreach(source IN LISTS tools)
    cmake_path(GET source STEM tool)
    add_executable(${tool} "${source}")
    target_link_libraries(${tool} PRIVATE ommat_${module} ommat_hub)
    reuse_headers(${tool} tool)
    add_dependencies(tests ${tool})
  endforeach()
  if(EXISTS "${CMAKE_CURRENT_SOURCE_DIR}/${module}/CMakeLists.txt")
    add_subdirectory(${module})
  endif()
endforeach()
