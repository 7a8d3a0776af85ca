find_package(Arrow REQUIRED)
find_package(Eigen3 REQUIRED)
find_package(Parquet REQUIRED)

ommat_module(similar USES admission base embeddings journal kernels resize sources storage tables)
target_link_libraries(ommat_similar PRIVATE Arrow::arrow_shared Eigen3::Eigen Parquet::parquet_shared)
if(NOT OMMAT_SANITIZE)
  target_compile_options(ommat_similar PRIVATE -O3)  # at -O2, GCC does not vectorise the cosines
endif()
