find_package(OpenSSL REQUIRED)
find_package(prometheus-cpp REQUIRED)
find_package(spdlog REQUIRED)
find_package(tomlplusplus REQUIRED)
find_path(BOOST_HEADERS boost/beast/version.hpp REQUIRED)

file(READ page.html page)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page.html)
configure_file(page.cpp.in page.cpp @ONLY)

ommat_room(server
  SOURCES access.cpp api_error.cpp backend_gateway.cpp config.cpp config_table.cpp connection.cpp downloads.cpp
          http_server.cpp log.cpp metrics.cpp outbox.cpp quotas.cpp request_reader.cpp router.cpp server.cpp
          worker_pool.cpp "${CMAKE_CURRENT_BINARY_DIR}/page.cpp"
  USES base engine policy storage upstream)
target_include_directories(ommat_server SYSTEM PRIVATE "${BOOST_HEADERS}")
target_link_libraries(ommat_server
  PRIVATE OpenSSL::Crypto prometheus-cpp::core spdlog::spdlog tomlplusplus::tomlplusplus)

if(EXISTS "${CMAKE_CURRENT_SOURCE_DIR}/openai/CMakeLists.txt")
  add_subdirectory(openai)
endif()
