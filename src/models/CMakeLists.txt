ommat_room(models
  SOURCES chat_format.cpp checkpoint.cpp config.cpp family.cpp idefics3.cpp idefics3_tiles.cpp llama.cpp loader.cpp
          rotary_config.cpp safetensors.cpp tool_call_reader.cpp tool_format.cpp tool_grammar.cpp tool_prompt.cpp
  USES base kernels storage text)
