find_package(Iconv REQUIRED GLOBAL)
find_package(nlohmann_json REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(simdutf REQUIRED GLOBAL)

ommat_module(base)
target_link_libraries(ommat_base PUBLIC fmt::fmt nlohmann_json::nlohmann_json Threads::Threads
                                 PRIVATE Iconv::Iconv OpenSSL::Crypto simdutf::simdutf)
target_compile_definitions(ommat_base PUBLIC OMMAT_VERSION="${PROJECT_VERSION}")
