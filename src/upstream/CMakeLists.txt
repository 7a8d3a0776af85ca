find_package(OpenSSL REQUIRED)

ommat_module(upstream USES admission base media policy resize storage)
target_link_libraries(ommat_upstream PRIVATE OpenSSL::Crypto)
