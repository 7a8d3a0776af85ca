ommat_room(storage SOURCES descriptor.cpp file.cpp USES base)
