find_package(OpenSSL REQUIRED)
find_package(prometheus-cpp REQUIRED)
find_package(spdlog REQUIRED)
find_package(tomlplusplus REQUIRED)
find_path(BOOST_HEADERS boost/beast/version.hpp REQUIRED)

ommat_module(server USES admission base engine journal media policy storage upstream)
ommat_embed(server kChatPageHtml=page.html)
target_include_directories(ommat_server SYSTEM PRIVATE "${BOOST_HEADERS}")
target_link_libraries(ommat_server
  PRIVATE OpenSSL::Crypto prometheus-cpp::core spdlog::spdlog tomlplusplus::tomlplusplus)
