ommat_module(label USES admission base journal policy reports sources storage tables)
