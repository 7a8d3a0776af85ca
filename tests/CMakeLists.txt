find_package(GTest REQUIRED)
include(GoogleTest)

set(tiny_models "${PROJECT_BINARY_DIR}/tiny-models")
add_custom_command(
  OUTPUT "${tiny_models}/vision/config.json"
  COMMAND python "${CMAKE_CURRENT_SOURCE_DIR}/support/tiny_models.py" "${tiny_models}"
  DEPENDS support/tiny_models.py
  COMMENT "Writing the tiny models"
  VERBATIM)
add_custom_target(tests DEPENDS "${tiny_models}/vision/config.json")

# Tests spend their time in the rooms, and compile in half the time without optimisation.
add_compile_options(-O0)

add_library(test_support STATIC support/files.cpp)
target_include_directories(test_support PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}")
target_compile_definitions(test_support PRIVATE OMMAT_TINY_MODELS="${tiny_models}")
target_link_libraries(test_support PUBLIC ommat_base GTest::gtest GTest::gmock)

# In a room's folder, the files named *_test.cpp make ROOM_test, and each *_tool.cpp a program that pytest drives.
foreach(room IN LISTS OMMAT_ROOMS)
  file(GLOB sources CONFIGURE_DEPENDS ${room}/*_test.cpp)
  if(sources)
    add_executable(${room}_test ${sources})
    target_link_libraries(${room}_test PRIVATE ommat_${room} test_support GTest::gtest_main)
    gtest_discover_tests(${room}_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)
    add_dependencies(tests ${room}_test)
  endif()
  file(GLOB tools CONFIGURE_DEPENDS ${room}/*_tool.cpp)
  foreach(source IN LISTS tools)
    cmake_path(GET source STEM tool)
    add_executable(${tool} "${source}")
    target_link_libraries(${tool} PRIVATE ommat_${room} ommat_storage)
    add_dependencies(tests ${tool})
  endforeach()
  if(EXISTS "${CMAKE_CURRENT_SOURCE_DIR}/${room}/CMakeLists.txt")
    add_subdirectory(${room})
  endif()
endforeach()
