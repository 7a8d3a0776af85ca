find_package(Arrow REQUIRED)
find_package(Parquet REQUIRED)

ommat_room(datasets USES base kernels media policy storage)
target_link_libraries(ommat_datasets PRIVATE Arrow::arrow_shared Parquet::parquet_shared)
