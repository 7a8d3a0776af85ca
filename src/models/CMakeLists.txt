ommat_module(models USES base kernels resize)
