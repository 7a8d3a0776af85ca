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

add_library(test_support STATIC support/files.cpp)
target_include_directories(test_support PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}")
target_compile_definitions(test_support PRIVATE OMMAT_TINY_MODELS="${tiny_models}")
target_link_libraries(test_support PUBLIC ommat_base GTest::gtest GTest::gmock)

# Makes ROOM_test from the given sources.
function(ommat_test room)
  add_executable(${room}_test ${ARGN})
  target_link_libraries(${room}_test PRIVATE ommat_${room} test_support GTest::gtest_main)
  gtest_discover_tests(${room}_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)
  add_dependencies(tests ${room}_test)
endfunction()

foreach(room IN LISTS OMMAT_ROOMS)
  if(EXISTS "${CMAKE_CURRENT_SOURCE_DIR}/${room}/CMakeLists.txt")
    add_subdirectory(${room})
  endif()
endforeach()
