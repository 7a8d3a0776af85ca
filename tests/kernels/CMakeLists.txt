ommat_test(kernels attention_test.cpp compute_test.cpp linear_test.cpp rows_test.cpp)

add_executable(resize_tool resize_tool.cpp)
target_link_libraries(resize_tool PRIVATE ommat_kernels)
add_dependencies(tests resize_tool)
