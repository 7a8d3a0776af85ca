ommat_room(models USES base kernels storage text)
