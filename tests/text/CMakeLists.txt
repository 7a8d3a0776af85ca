ommat_test(text chat_template_test.cpp grammar_test.cpp quote_test.cpp tiny_tokenizers.cpp tokenizer_test.cpp)
