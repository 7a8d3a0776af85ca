find_path(BOOST_HEADERS boost/beast/version.hpp REQUIRED)
pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)

ommat_module(eval USES base journal policy reports sources)
target_include_directories(ommat_eval SYSTEM PRIVATE "${BOOST_HEADERS}")
target_link_libraries(ommat_eval PRIVATE PkgConfig::utf8proc)
