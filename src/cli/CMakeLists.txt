find_package(CLI11 REQUIRED)

ommat_room(cli USES admission backends base datasets engine jobs kernels media models policy server storage terminal
           text upstream)
target_link_libraries(ommat_cli PUBLIC CLI11::CLI11)

add_executable(ommat main.cpp)
target_link_libraries(ommat PRIVATE ommat_cli)
