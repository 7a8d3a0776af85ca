ommat_module(admission USES base chat media models policy resize)
