ommat_room(admission USES base media models policy)
