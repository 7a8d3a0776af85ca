# The modules of src/, from the ground up. A module may use only modules in earlier layers.
set(OMMAT_LAYERS
    "base"
    "policy,simd"
    "kernels,resize,text,media,storage"
    "hub,journal,markdown,models,tables"
    "chat,lerobot,reports"
    "admission,stream,terminal"
    "sources"
    "embeddings"
    "similar"
    "engine,eval,label,upstream"
    "backends"
    "cascade"
    "export,frontend,review,server"
    "review_page"
    "cli,python")
string(REPLACE "," ";" OMMAT_MODULES "${OMMAT_LAYERS}")

function(ommat_layer_of module result)
  set(index 0)
  foreach(layer IN LISTS OMMAT_LAYERS)
    if(",${layer}," MATCHES ",${module},")
      set(${result} ${index} PARENT_SCOPE)
      return()
    endif()
    math(EXPR index "${index} + 1")
  endforeach()
  message(FATAL_ERROR "'${module}' is no module; give it a layer in cmake/modules.cmake")
endfunction()

# Writes the header MODULE_files.h, with a string constant for each CONSTANT=FILE[,FILE...]. Several files are joined.
function(ommat_embed module)
  set(header "#pragma once\n")
  foreach(entry IN LISTS ARGN)
    string(REGEX REPLACE "[=,]" ";" files "${entry}")
    list(POP_FRONT files constant)
    string(APPEND header "namespace ommat { inline constexpr char ${constant}[] = R\"ommat_page(")
    foreach(file IN LISTS files)
      file(READ "${file}" text)
      string(APPEND header "${text}")
    endforeach()
    string(APPEND header ")ommat_page\"; }\n")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
  endforeach()
  file(CONFIGURE OUTPUT "embedded/${module}_files.h" CONTENT "@header@" @ONLY)
  target_include_directories(ommat_${module} PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/embedded")
endfunction()

# Makes the library ommat_MODULE from every source in the current folder but main.cpp. The build fails if a file there
# includes a module not in USES.
function(ommat_module module)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "USES")
  ommat_layer_of(${module} own_layer)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS "*.cpp")
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  if(sources)
    set(scope PUBLIC)
    add_library(ommat_${module} STATIC ${sources})
  else()
    set(scope INTERFACE)
    add_library(ommat_${module} INTERFACE)
  endif()
  target_include_directories(ommat_${module} ${scope} "${PROJECT_SOURCE_DIR}/src")
  foreach(used IN LISTS arg_USES)
    ommat_layer_of(${used} used_layer)
    if(NOT used_layer LESS own_layer)
      message(FATAL_ERROR "src/${module} may not use src/${used}, which is not below it; see cmake/modules.cmake")
    endif()
    target_link_libraries(ommat_${module} ${scope} ommat_${used})
  endforeach()

  file(GLOB_RECURSE files CONFIGURE_DEPENDS "*.h" "*.cpp")
  list(JOIN arg_USES "," uses)
  set(script "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/check_includes.cmake")
  add_custom_command(
    OUTPUT includes.checked
    COMMAND "${CMAKE_COMMAND}" -D "FOLDER=${CMAKE_CURRENT_SOURCE_DIR}" -D "ALLOWED=${module},${uses}" -P "${script}"
    COMMAND "${CMAKE_COMMAND}" -E touch includes.checked
    DEPENDS ${files} "${script}"
    COMMENT "Checking the includes of src/${module}"
    VERBATIM)
  target_sources(ommat_${module} PRIVATE includes.checked)
endfunction()
