ommat_test(media media_test.cpp)

add_executable(picture_tool picture_tool.cpp)
target_link_libraries(picture_tool PRIVATE ommat_media)

pkg_check_modules(avif REQUIRED IMPORTED_TARGET libavif)
add_executable(avif_writer avif_writer.cpp)
target_link_libraries(avif_writer PRIVATE PkgConfig::avif)

add_dependencies(tests picture_tool avif_writer)
