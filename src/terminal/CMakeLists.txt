ommat_room(terminal USES base jobs storage)
