find_package(Arrow REQUIRED)
find_package(Parquet REQUIRED)

ommat_module(tables USES base)
target_link_libraries(ommat_tables PRIVATE Arrow::arrow_shared Parquet::parquet_shared)
