ommat_module(label USES admission base journal media policy reports sources storage tables)
