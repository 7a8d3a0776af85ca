ommat_module(sources USES admission base journal lerobot media storage tables)
