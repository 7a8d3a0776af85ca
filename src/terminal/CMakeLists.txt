ommat_module(terminal USES base hub journal label sources)
