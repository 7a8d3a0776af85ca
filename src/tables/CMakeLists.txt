find_package(Arrow REQUIRED)
find_package(Parquet REQUIRED)
find_package(pugixml REQUIRED)

ommat_module(tables USES base storage)
target_link_libraries(ommat_tables PRIVATE Arrow::arrow_shared Parquet::parquet_shared pugixml::pugixml)
