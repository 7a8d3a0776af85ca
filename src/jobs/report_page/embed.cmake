# Builds the report page's files into ommat_jobs, and gives the reports and scorers their libraries.
find_package(OpenSSL REQUIRED)
find_path(BOOST_HEADERS boost/beast/version.hpp REQUIRED)
pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)

foreach(kind html css js)
  file(READ "${CMAKE_CURRENT_LIST_DIR}/page.${kind}" page_${kind})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${CMAKE_CURRENT_LIST_DIR}/page.${kind}")
endforeach()
configure_file("${CMAKE_CURRENT_LIST_DIR}/files.cpp.in" report_files.cpp @ONLY)

target_sources(ommat_jobs PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/report_files.cpp")
target_include_directories(ommat_jobs SYSTEM PRIVATE "${BOOST_HEADERS}")
target_link_libraries(ommat_jobs PRIVATE OpenSSL::Crypto PkgConfig::utf8proc)
