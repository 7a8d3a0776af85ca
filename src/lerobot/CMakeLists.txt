find_package(Arrow REQUIRED)
find_package(Parquet REQUIRED)

ommat_module(lerobot USES base media resize storage tables)
target_link_libraries(ommat_lerobot PRIVATE Arrow::arrow_shared Parquet::parquet_shared)
