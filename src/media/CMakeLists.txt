find_package(GIF REQUIRED)
pkg_check_modules(codecs REQUIRED IMPORTED_TARGET libavif libheif libjpeg libpng libtiff-4 libwebp libwebpdemux)

ommat_room(media USES base SOURCES
  boxes.cpp canvas.cpp orientation.cpp picture.cpp png_writer.cpp sniff.cpp
  avif.cpp bmp.cpp gif.cpp heif.cpp jpeg.cpp png.cpp tiff.cpp tiff_file.cpp webp.cpp)
target_link_libraries(ommat_media PRIVATE GIF::GIF PkgConfig::codecs)
