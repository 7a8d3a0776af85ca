ommat_module(terminal USES base hub journal reports)
