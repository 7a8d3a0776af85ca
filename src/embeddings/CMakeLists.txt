ommat_module(embeddings USES base journal reports sources tables)
