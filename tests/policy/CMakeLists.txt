ommat_test(policy batcher_test.cpp embedding_cache_test.cpp event_stream_test.cpp prefix_cache_test.cpp
                  rate_limiter_test.cpp sampler_test.cpp)
