add_executable(prompt_tool prompt_tool.cpp)
target_link_libraries(prompt_tool PRIVATE ommat_admission ommat_storage)
add_dependencies(tests prompt_tool)
ommat_test(models tool_test.cpp ../text/tiny_tokenizers.cpp)
