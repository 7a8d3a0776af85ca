ommat_module(policy USES base)
