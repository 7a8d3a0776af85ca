find_package(GTest REQUIRED)
include(GoogleTest)

add_custom_target(tests)

add_library(test_support STATIC support/files.cpp)
target_include_directories(test_support PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}")
target_compile_definitions(test_support PRIVATE OMMAT_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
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
