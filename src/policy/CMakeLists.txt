ommat_room(policy USES base)
