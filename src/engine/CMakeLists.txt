ommat_room(engine
  SOURCES answer_writer.cpp engine.cpp scheduler.cpp sequence.cpp tile_worker.cpp
  USES admission base models policy)
