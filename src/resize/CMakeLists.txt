ommat_module(resize USES base simd)
ommat_vectorise(resize)
