find_package(OpenSSL REQUIRED)

ommat_room(upstream
  SOURCES chat_body.cpp chunk_reader.cpp endpoint.cpp fleet.cpp relay.cpp upstream_backend.cpp weighing.cpp
  USES base policy storage media)
target_link_libraries(ommat_upstream PRIVATE OpenSSL::Crypto)
