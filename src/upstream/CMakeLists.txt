ommat_module(upstream USES admission base media policy resize storage)
