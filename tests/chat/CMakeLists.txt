target_sources(chat_test PRIVATE ../text/tiny_tokenizers.cpp)
