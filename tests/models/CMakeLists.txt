target_link_libraries(prompt_tool PRIVATE ommat_admission)
target_sources(models_test PRIVATE ../text/tiny_tokenizers.cpp)
