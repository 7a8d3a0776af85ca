ommat_module(review USES base journal label policy reports sources storage tables)
