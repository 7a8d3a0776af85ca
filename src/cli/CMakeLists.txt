find_package(CLI11 REQUIRED)

ommat_room(cli
  SOURCES doctor.cpp generate.cpp interrupt.cpp open_backend.cpp serve.cpp terminal.cpp
  USES base engine kernels media models policy server storage upstream)

add_executable(ommat main.cpp)
target_link_libraries(ommat PRIVATE ommat_cli CLI11::CLI11)
