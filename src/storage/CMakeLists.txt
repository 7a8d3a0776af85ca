find_package(CURL REQUIRED)
find_package(pugixml REQUIRED)

ommat_module(storage USES base)
target_link_libraries(ommat_storage PRIVATE CURL::libcurl pugixml::pugixml simdutf::simdutf)
