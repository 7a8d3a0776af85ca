# The wheels' binaries, in wheel/ of the build folder. They are linked from the objects of the ordinary build, and only
# the bindings are compiled again, once for each Python. build.py then gives them their libraries.
set(output "${PROJECT_BINARY_DIR}/wheel")

file(CONFIGURE OUTPUT wheel/engine.cpp CONTENT "")
add_library(wheel_engine SHARED "${output}/engine.cpp")
foreach(module IN LISTS OMMAT_MODULES)
  get_target_property(type ommat_${module} TYPE)
  if(type STREQUAL "STATIC_LIBRARY" AND NOT module STREQUAL "python")
    target_sources(wheel_engine PRIVATE $<TARGET_OBJECTS:ommat_${module}>)
    target_link_libraries(wheel_engine PRIVATE ommat_${module})
  endif()
endforeach()
target_link_options(wheel_engine PRIVATE "LINKER:--exclude-libs,ALL,-Bsymbolic-functions,--no-undefined,--as-needed")
set_target_properties(wheel_engine PROPERTIES OUTPUT_NAME ommat LIBRARY_OUTPUT_DIRECTORY "${output}")

add_executable(wheel_command "${PROJECT_SOURCE_DIR}/src/cli/main.cpp")
target_include_directories(wheel_command PRIVATE "${PROJECT_SOURCE_DIR}/src")
target_link_libraries(wheel_command PRIVATE wheel_engine)
target_link_options(wheel_command PRIVATE "LINKER:-rpath-link,$<JOIN:${CMAKE_BUILD_RPATH},:>")
set_target_properties(wheel_command PROPERTIES OUTPUT_NAME ommat RUNTIME_OUTPUT_DIRECTORY "${output}")
set(targets wheel_engine wheel_command)

# nanobind's own functions build for one Python only.
get_target_property(uses ommat_python LINK_LIBRARIES)
list(FILTER uses INCLUDE REGEX "^ommat_")
list(TRANSFORM uses REPLACE ".+" "$<COMPILE_ONLY:\\0>")
file(GLOB bindings CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/src/python/*.cpp")
foreach(headers IN LISTS OMMAT_WHEEL_PYTHONS)
  string(REGEX REPLACE ".*/python3\\.([0-9]+)$" "\\1" minor "${headers}")
  add_library(wheel_nanobind_3${minor} OBJECT "${NB_DIR}/src/nb_combined.cpp")
  target_include_directories(wheel_nanobind_3${minor} SYSTEM PUBLIC
                             "${headers}" "${NB_DIR}/include" "${NB_DIR}/ext/robin_map/include")
  # With a domain, nanobind shares no state with other packages' modules, whose C++ library is not ours.
  target_compile_definitions(wheel_nanobind_3${minor} PUBLIC NB_DOMAIN=ommat NB_COMPACT_ASSERTIONS
                             $<$<VERSION_GREATER_EQUAL:${minor},12>:Py_LIMITED_API=0x030C0000>)
  target_compile_options(wheel_nanobind_3${minor} PRIVATE -w -O1 -fno-strict-aliasing)

  # Its symbols stay visible, so that it shares with the engine the static variables of inline functions.
  add_library(wheel_core_3${minor} MODULE ${bindings})
  target_compile_options(wheel_core_3${minor} PRIVATE -O1 -Wno-attributes)
  target_link_libraries(wheel_core_3${minor} PRIVATE wheel_engine wheel_nanobind_3${minor} fmt::fmt ${uses})
  set_target_properties(wheel_core_3${minor} PROPERTIES PREFIX "" OUTPUT_NAME _core_3${minor}
                        LIBRARY_OUTPUT_DIRECTORY "${output}" UNITY_BUILD_BATCH_SIZE 0)
  list(APPEND targets wheel_nanobind_3${minor} wheel_core_3${minor})
endforeach()

set_target_properties(${targets} PROPERTIES EXCLUDE_FROM_ALL ON EXPORT_COMPILE_COMMANDS OFF)
add_custom_target(wheel DEPENDS ${targets} ommat)
