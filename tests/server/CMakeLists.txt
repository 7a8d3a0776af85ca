ommat_test(server openai_test.cpp)
