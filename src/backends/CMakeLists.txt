ommat_module(backends USES admission base embeddings engine hub journal markdown models terminal upstream)

add_executable(ommat-prefetch EXCLUDE_FROM_ALL prefetch/main.cpp)
target_link_libraries(ommat-prefetch PRIVATE ommat_hub)
