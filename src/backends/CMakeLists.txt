ommat_module(backends USES admission base embeddings engine hub journal markdown models upstream)
