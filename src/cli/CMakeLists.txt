find_package(CLI11 REQUIRED)

ommat_module(cli USES admission backends base cascade chat embeddings engine eval export frontend hub journal kernels
  label lerobot markdown media models policy reports review review_page server similar sources storage stream terminal)
target_link_libraries(ommat_cli PUBLIC CLI11::CLI11)

add_executable(ommat main.cpp)
target_link_libraries(ommat PRIVATE ommat_cli)
add_dependencies(ommat ommat-pdf)
