ommat_module(review USES backends base cascade embeddings journal label policy reports similar sources storage tables)
