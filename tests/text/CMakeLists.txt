target_sources(text_test PRIVATE tiny_tokenizers.cpp)
