ommat_module(upstream USES admission base chat media policy resize storage)
