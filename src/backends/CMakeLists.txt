ommat_room(backends USES admission base engine kernels models storage upstream)
