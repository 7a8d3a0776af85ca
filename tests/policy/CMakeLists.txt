ommat_test(policy embedding_cache_test.cpp prefix_cache_test.cpp sampler_test.cpp)
