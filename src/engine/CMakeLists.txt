ommat_room(engine
  SOURCES answer_writer.cpp choices.cpp engine.cpp local_backend.cpp scheduler.cpp sequence.cpp stop_strings.cpp
          tile_worker.cpp
  USES admission base kernels models policy)
