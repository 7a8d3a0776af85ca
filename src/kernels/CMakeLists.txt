ommat_module(kernels USES base simd)
ommat_vectorise(kernels)
