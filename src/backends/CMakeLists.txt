ommat_module(backends USES admission base engine hub journal models upstream)
