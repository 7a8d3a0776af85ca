find_package(GIF REQUIRED)
pkg_check_modules(codecs REQUIRED IMPORTED_TARGET lcms2 libavif libheif libjpeg libjxl libpng libtiff-4 libwebp
                  libwebpdemux zlib)
pkg_check_modules(ffmpeg REQUIRED IMPORTED_TARGET libavcodec libavformat libavutil libswscale)
pkg_check_modules(openjpeg REQUIRED IMPORTED_TARGET libopenjp2)
pkg_check_modules(dcmtk REQUIRED dcmtk)

ommat_module(media USES base)
target_link_libraries(ommat_media PRIVATE GIF::GIF PkgConfig::codecs PkgConfig::ffmpeg PkgConfig::openjpeg
                                  ${CMAKE_DL_LIBS})

# DCMTK's own list has some thirty libraries, its network's among them.
target_include_directories(ommat_media SYSTEM PRIVATE ${dcmtk_INCLUDE_DIRS})
foreach(part dcmjpeg dcmjpls dcmdata oflog ofstd)
  find_library(${part}_library ${part} HINTS ${dcmtk_LIBRARY_DIRS} REQUIRED)
  target_link_libraries(ommat_media PRIVATE "${${part}_library}")
endforeach()

# The PDF renderer. It replaces malloc and runs under a memory limit, and a sanitizer allows neither.
add_executable(ommat-pdf document/renderer/main.cpp)
target_include_directories(ommat-pdf PRIVATE "${PROJECT_SOURCE_DIR}/src")
target_compile_options(ommat-pdf PRIVATE -fno-sanitize=all)
target_link_options(ommat-pdf PRIVATE -fno-sanitize=all)
target_link_libraries(ommat-pdf PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(ommat-pdf PROPERTIES ENABLE_EXPORTS ON)

# An installed ommat finds PDFium among Python's packages, and one in a build folder through this link.
foreach(prefix IN LISTS CMAKE_PREFIX_PATH)
  file(GLOB pdfium "${prefix}/lib/python3*/site-packages/pypdfium2_raw/libpdfium.so")
  if(pdfium AND NOT SKBUILD)
    list(GET pdfium 0 pdfium)
    file(CREATE_LINK "${pdfium}" "${PROJECT_BINARY_DIR}/libpdfium.so" SYMBOLIC COPY_ON_ERROR)
  endif()
endforeach()
