find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED HINTS "${Python_SITELIB}/nanobind/cmake")

set(package "${PROJECT_BINARY_DIR}/python/ommat")
nanobind_add_module(_core NB_SUPPRESS_WARNINGS NOMINSIZE main.cpp)
target_compile_options(nanobind-static PRIVATE -w -O1)

ommat_module(python USES backends base cascade export frontend hub journal kernels label markdown media policy
  review similar sources storage stream terminal)
target_link_libraries(ommat_python PUBLIC nanobind-static)
set_target_properties(ommat_python PROPERTIES CXX_VISIBILITY_PRESET hidden)
set_target_properties(ommat_python _core PROPERTIES EXCLUDE_FROM_ALL ON)

# Only the module's entry point is exported, so that our symbols cannot clash with those of torch or pyarrow.
target_link_libraries(_core PRIVATE ommat_python)
target_link_options(_core PRIVATE "LINKER:--exclude-libs,ALL")
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${package}")

# Links and not copies, so that an edit needs no build.
file(GLOB modules CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/python/ommat/*.py*" "${PROJECT_SOURCE_DIR}/python/ommat/py.typed")
file(GLOB stale "${package}/*.py" "${package}/*.pyi")
file(REMOVE ${stale} "${package}/py.typed")
file(MAKE_DIRECTORY "${package}")
foreach(module IN LISTS modules)
  cmake_path(GET module FILENAME name)
  file(CREATE_LINK "${module}" "${package}/${name}" SYMBOLIC COPY_ON_ERROR)
endforeach()
file(CREATE_LINK "${PROJECT_BINARY_DIR}/ommat-pdf" "${package}/ommat-pdf" SYMBOLIC)
add_custom_target(python_package DEPENDS _core ommat-pdf)
