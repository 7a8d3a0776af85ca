ommat_module(frontend USES backends base cascade embeddings journal label markdown reports similar sources terminal)
