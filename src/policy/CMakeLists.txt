ommat_room(policy
  SOURCES batcher.cpp embedding_cache.cpp event_stream.cpp prefix_cache.cpp rate_limiter.cpp request_check.cpp
          sampler.cpp
  USES base)
