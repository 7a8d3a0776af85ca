ommat_module(backends USES admission base engine hub models upstream)
