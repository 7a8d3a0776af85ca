find_package(OpenSSL REQUIRED)
find_package(prometheus-cpp REQUIRED)
find_package(spdlog REQUIRED)
find_package(tomlplusplus REQUIRED)
find_path(BOOST_HEADERS boost/beast/version.hpp REQUIRED)

file(READ page.html page)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page.html)
configure_file(page.cpp.in page.cpp @ONLY)

ommat_module(server USES admission base engine journal media policy storage upstream)
target_sources(ommat_server PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/page.cpp")
target_include_directories(ommat_server SYSTEM PRIVATE "${BOOST_HEADERS}")
target_link_libraries(ommat_server
  PRIVATE OpenSSL::Crypto prometheus-cpp::core spdlog::spdlog tomlplusplus::tomlplusplus)
