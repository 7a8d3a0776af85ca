find_path(BOOST_HEADERS boost/beast/version.hpp REQUIRED)

ommat_module(eval USES admission base journal policy reports sources storage tables)
target_include_directories(ommat_eval SYSTEM PRIVATE "${BOOST_HEADERS}")
