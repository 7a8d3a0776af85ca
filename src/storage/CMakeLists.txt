find_package(CURL REQUIRED)
find_package(LibArchive 3.7.5 REQUIRED)
find_package(pugixml REQUIRED)

ommat_module(storage USES base)
target_link_libraries(ommat_storage PRIVATE CURL::libcurl LibArchive::LibArchive pugixml::pugixml simdutf::simdutf)
