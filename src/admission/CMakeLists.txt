ommat_room(admission SOURCES prompt.cpp USES base media models policy)
