find_program(OMMAT_CARGO cargo REQUIRED)
set(OMMAT_CARGO_TARGET_DIR "${PROJECT_SOURCE_DIR}/build/cargo" CACHE PATH "Where cargo builds; all presets share it")

cmake_path(GET OMMAT_CARGO PARENT_PATH cargo_folder)
set(crate "${CMAKE_CURRENT_SOURCE_DIR}/rust")
set(archive "${CMAKE_CURRENT_BINARY_DIR}/libommat_text_rust.a")
file(GLOB crate_sources CONFIGURE_DEPENDS "${crate}/src/*.rs")

# Cargo's build scripts and Oniguruma take our compiler, as the system may have none. They take no flags from the
# shell, so that a build from another shell finds them fresh. The copy is this preset's record that cargo has run.
string(TOUPPER "CARGO_TARGET_${CMAKE_HOST_SYSTEM_PROCESSOR}_UNKNOWN_LINUX_GNU_LINKER" linker_variable)
add_custom_command(
  OUTPUT "${archive}"
  COMMAND "${CMAKE_COMMAND}" -E env --unset=CFLAGS "CC=${CMAKE_C_COMPILER}" "AR=${CMAKE_AR}"
          "${linker_variable}=${CMAKE_C_COMPILER}" --modify "PATH=path_list_prepend:${cargo_folder}"
          "${OMMAT_CARGO}" build --locked --release --target-dir "${OMMAT_CARGO_TARGET_DIR}"
  COMMAND "${CMAKE_COMMAND}" -E copy "${OMMAT_CARGO_TARGET_DIR}/release/libommat_text.a" "${archive}"
  DEPENDS "${crate}/Cargo.toml" "${crate}/Cargo.lock" ${crate_sources}
  WORKING_DIRECTORY "${crate}"
  COMMENT "Building the tokenizer, template and grammar libraries with cargo"
  VERBATIM)

ommat_module(text USES base)
add_custom_target(ommat_text_rust DEPENDS "${archive}")
add_dependencies(ommat_text ommat_text_rust)
target_link_libraries(ommat_text PRIVATE "${archive}" Threads::Threads ${CMAKE_DL_LIBS} m)
