ommat_test(storage address_test.cpp storage_test.cpp)

add_executable(storage_probe probe.cpp)
target_link_libraries(storage_probe PRIVATE ommat_storage)
add_dependencies(tests storage_probe)
