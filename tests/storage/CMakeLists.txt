add_executable(storage_probe probe.cpp)
target_link_libraries(storage_probe PRIVATE ommat_hub)
add_dependencies(tests storage_probe)
