ommat_module(label USES base journal reports sources tables)
