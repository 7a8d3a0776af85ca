ommat_module(stream USES base lerobot media policy storage)
