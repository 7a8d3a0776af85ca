ommat_module(chat USES base models text)
