find_package(CURL REQUIRED)

ommat_module(storage USES base)
target_link_libraries(ommat_storage PRIVATE CURL::libcurl)
