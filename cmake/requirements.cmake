# Names all that is missing at once, by its package on conda-forge. Each module then finds its own, and checks the version.
block()
  set(missing "")
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
    list(APPEND missing "gxx (GCC ${CMAKE_CXX_COMPILER_VERSION} is too old)")
  endif()
  foreach(pair IN ITEMS rust:cargo pkg-config:pkg-config)
    string(REPLACE ":" ";" pair "${pair}")
    list(POP_FRONT pair package program)
    find_program(found_${package} "${program}" NO_CACHE)
    if(NOT found_${package})
      list(APPEND missing "${package}")
    endif()
  endforeach()
  foreach(pair IN ITEMS
      cli11:CLI/CLI.hpp dcmtk:dcmtk/dcmdata/dctk.h eigen:eigen3/Eigen/Core
      ffmpeg:libavcodec/avcodec.h fmt:fmt/format.h giflib:gif_lib.h
      lcms2:lcms2.h libarchive:archive.h libjxl:jxl/decode.h zlib:zlib.h
      libarrow:arrow/api.h libavif:avif/avif.h libboost-headers:boost/beast/version.hpp libcurl:curl/curl.h
      libheif:libheif/heif.h libhwy:hwy/highway.h libjpeg-turbo:jpeglib.h libparquet:parquet/api/reader.h libpng:png.h
      libsqlite:sqlite3.h libtiff:tiffio.h libutf8proc:utf8proc.h libwebp-base:webp/demux.h
      nlohmann_json:nlohmann/json.hpp openjpeg:openjpeg.h openssl:openssl/evp.h
      prometheus-cpp:prometheus/registry.h pugixml:pugixml.hpp simdutf:simdutf.h spdlog:spdlog/spdlog.h
      tomlplusplus:toml++/toml.h)
    string(REPLACE ":" ";" pair "${pair}")
    list(POP_FRONT pair package header)
    find_file(found_${package} "${header}" PATH_SUFFIXES openjpeg-2.5 openjpeg-2.6 NO_CACHE)
    if(NOT found_${package})
      list(APPEND missing "${package}")
    endif()
  endforeach()
  if(missing)
    list(JOIN missing ", " missing)
    message(FATAL_ERROR "ommat cannot be built here; missing: ${missing}. Make an environment with all of them by "
                        "'conda env create --file environment.yml', and install into that. See docs/installing.md.")
  endif()
endblock()
