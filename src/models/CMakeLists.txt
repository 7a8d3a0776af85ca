ommat_room(models
  SOURCES chat_format.cpp checkpoint.cpp config.cpp family.cpp idefics3.cpp idefics3_tiles.cpp llama.cpp loader.cpp
          rotary_config.cpp safetensors.cpp
  USES base kernels storage text)
