ommat_module(engine USES admission base chat kernels media models policy resize text)
