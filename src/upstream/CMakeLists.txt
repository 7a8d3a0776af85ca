find_package(OpenSSL REQUIRED)

ommat_room(upstream USES admission base kernels media policy storage)
target_link_libraries(ommat_upstream PRIVATE OpenSSL::Crypto)
