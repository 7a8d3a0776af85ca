ommat_test(policy batcher_test.cpp embedding_cache_test.cpp prefix_cache_test.cpp sampler_test.cpp)
