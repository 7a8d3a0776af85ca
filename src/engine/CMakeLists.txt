ommat_room(engine USES admission base kernels models policy)
