target_link_libraries(resize_tool PRIVATE ommat_kernels)  # which chooses the instruction set
