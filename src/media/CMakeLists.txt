find_package(GIF REQUIRED)
pkg_check_modules(codecs REQUIRED IMPORTED_TARGET libavif libheif libjpeg libpng libtiff-4 libwebp libwebpdemux)
pkg_check_modules(ffmpeg REQUIRED IMPORTED_TARGET libavcodec libavformat libavutil libswscale)

ommat_room(media USES base)
target_link_libraries(ommat_media PRIVATE GIF::GIF PkgConfig::codecs PkgConfig::ffmpeg)
