ommat_module(terminal USES backends base journal label reports sources)
