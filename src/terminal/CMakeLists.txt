ommat_module(terminal USES backends base embeddings journal label reports similar sources)
