find_package(CURL REQUIRED)

ommat_room(storage USES base)
target_link_libraries(ommat_storage PRIVATE CURL::libcurl)
