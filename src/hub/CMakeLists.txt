ommat_module(hub USES base storage)
