ommat_module(label USES admission base journal reports sources storage tables)
