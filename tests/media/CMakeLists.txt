pkg_check_modules(avif REQUIRED IMPORTED_TARGET libavif)
add_executable(avif_writer avif_writer.cpp)
target_link_libraries(avif_writer PRIVATE PkgConfig::avif)
add_dependencies(tests avif_writer)
