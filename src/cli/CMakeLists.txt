find_package(CLI11 REQUIRED)

ommat_module(cli USES admission backends base cascade chat embeddings engine eval export frontend hub journal kernels
  label lerobot markdown media models policy reports review review_page server similar sources storage stream terminal)
target_link_libraries(ommat_cli PUBLIC CLI11::CLI11)

add_executable(ommat main.cpp)
target_link_libraries(ommat PRIVATE ommat_cli)
add_dependencies(ommat ommat-pdf)

if(OMMAT_TRIM_ENVIRONMENT)
  set(scripts "${PROJECT_SOURCE_DIR}/packaging/wheel")
  set_target_properties(ommat PROPERTIES LINK_DEPENDS "${scripts}/left_out.py;${scripts}/trim.py")
  add_custom_command(
    TARGET ommat POST_BUILD
    COMMAND "${CMAKE_COMMAND}" -E env "CONDA_PREFIX=${OMMAT_TRIM_ENVIRONMENT}" "CC=${CMAKE_C_COMPILER}"
            --modify "PATH=path_list_prepend:${OMMAT_TRIM_ENVIRONMENT}/bin"
            python -B "${scripts}/trim.py" $<TARGET_FILE:ommat> "${PROJECT_BINARY_DIR}/lib"
    VERBATIM)
endif()
