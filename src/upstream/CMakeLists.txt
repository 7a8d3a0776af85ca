find_package(OpenSSL REQUIRED)

ommat_room(upstream USES base policy storage media)
target_link_libraries(ommat_upstream PRIVATE OpenSSL::Crypto)
