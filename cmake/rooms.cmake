# The rooms of src/, from the ground up. A room may use only rooms in earlier rows.
set(OMMAT_ROWS "base" "policy" "kernels,text,media,storage" "models" "admission" "engine,upstream,datasets"
               "backends,jobs" "server,terminal" "cli,python")
string(REPLACE "," ";" OMMAT_ROOMS "${OMMAT_ROWS}")

function(ommat_row_of room result)
  set(index 0)
  foreach(row IN LISTS OMMAT_ROWS)
    if(",${row}," MATCHES ",${room},")
      set(${result} ${index} PARENT_SCOPE)
      return()
    endif()
    math(EXPR index "${index} + 1")
  endforeach()
  message(FATAL_ERROR "'${room}' is no room; give it a row in cmake/rooms.cmake")
endfunction()

# Makes the library ommat_ROOM from every source in the current folder but main.cpp. The build fails if a file there
# includes a room not in USES.
function(ommat_room room)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "USES")
  ommat_row_of(${room} own_row)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS "*.cpp")
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  add_library(ommat_${room} STATIC ${sources})
  target_include_directories(ommat_${room} PUBLIC "${PROJECT_SOURCE_DIR}/src")
  foreach(used IN LISTS arg_USES)
    ommat_row_of(${used} used_row)
    if(NOT used_row LESS own_row)
      message(FATAL_ERROR "src/${room} may not use src/${used}, which is not below it; see cmake/rooms.cmake")
    endif()
    target_link_libraries(ommat_${room} PUBLIC ommat_${used})
  endforeach()

  file(GLOB_RECURSE files CONFIGURE_DEPENDS "*.h" "*.cpp")
  list(JOIN arg_USES "," uses)
  set(script "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/check_includes.cmake")
  add_custom_command(
    OUTPUT includes.checked
    COMMAND "${CMAKE_COMMAND}" -D "FOLDER=${CMAKE_CURRENT_SOURCE_DIR}" -D "ALLOWED=${room},${uses}" -P "${script}"
    COMMAND "${CMAKE_COMMAND}" -E touch includes.checked
    DEPENDS ${files} "${script}"
    COMMENT "Checking the includes of src/${room}"
    VERBATIM)
  target_sources(ommat_${room} PRIVATE includes.checked)
endfunction()
