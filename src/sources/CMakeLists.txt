ommat_module(sources USES base journal lerobot media storage tables)
