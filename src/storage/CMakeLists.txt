find_package(CURL REQUIRED)

ommat_room(storage
  SOURCES address.cpp descriptor.cpp fetch.cpp file.cpp http.cpp hub.cpp hub_cache.cpp hub_client.cpp hub_names.cpp
          hub_settings.cpp url.cpp
  USES base)
target_link_libraries(ommat_storage PRIVATE CURL::libcurl)
