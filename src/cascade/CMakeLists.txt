ommat_module(cascade USES backends base embeddings eval journal label policy reports sources)
