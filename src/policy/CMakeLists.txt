ommat_room(policy SOURCES batcher.cpp embedding_cache.cpp prefix_cache.cpp sampler.cpp USES base)
