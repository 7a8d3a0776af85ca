find_package(Arrow REQUIRED)
find_package(Parquet REQUIRED)

ommat_module(export USES admission backends base embeddings journal label lerobot media reports similar sources storage
  tables)
target_link_libraries(ommat_export PRIVATE Arrow::arrow_shared Parquet::parquet_shared)
