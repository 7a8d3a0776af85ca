find_package(nlohmann_json REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(simdutf REQUIRED GLOBAL)
pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET GLOBAL libutf8proc)
# FindIconv would choose the C library's, but the environment's iconv.h is that of libiconv.
find_library(iconv_library iconv REQUIRED)

ommat_module(base)
target_link_libraries(ommat_base PUBLIC fmt::fmt nlohmann_json::nlohmann_json Threads::Threads ${CMAKE_DL_LIBS}
                                 PRIVATE "${iconv_library}" OpenSSL::Crypto simdutf::simdutf PkgConfig::utf8proc)
target_compile_definitions(ommat_base PUBLIC OMMAT_VERSION="${PROJECT_VERSION}")
