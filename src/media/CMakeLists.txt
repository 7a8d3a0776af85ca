find_package(GIF REQUIRED)
pkg_check_modules(codecs REQUIRED IMPORTED_TARGET lcms2 libavif libheif libjpeg libjxl libpng libtiff-4 libwebp
                  libwebpdemux zlib)
pkg_check_modules(ffmpeg REQUIRED IMPORTED_TARGET libavcodec libavformat libavutil libswscale)
pkg_check_modules(openjpeg REQUIRED IMPORTED_TARGET libopenjp2)
pkg_check_modules(dcmtk REQUIRED dcmtk)

ommat_module(media USES base)
target_link_libraries(ommat_media PRIVATE GIF::GIF PkgConfig::codecs PkgConfig::ffmpeg PkgConfig::openjpeg)

# DCMTK's own list has some thirty libraries, its network's among them.
target_include_directories(ommat_media SYSTEM PRIVATE ${dcmtk_INCLUDE_DIRS})
foreach(part dcmjpeg dcmjpls dcmdata oflog ofstd)
  find_library(${part}_library ${part} HINTS ${dcmtk_LIBRARY_DIRS} REQUIRED)
  target_link_libraries(ommat_media PRIVATE "${${part}_library}")
endforeach()
