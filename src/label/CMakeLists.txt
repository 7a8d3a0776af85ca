ommat_module(label USES admission base journal markdown media policy reports sources storage tables)
