ommat_room(policy SOURCES embedding_cache.cpp prefix_cache.cpp sampler.cpp USES base)
