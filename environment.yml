# What builds ommat. ./run makes this environment in .env/ and keeps it in step with this file.
# On Arm, it reads linux-aarch64 for linux-64. The tests' packages are in tests/environment.yml.
name: ommat
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Build
  - gxx_linux-64=14
  - sysroot_linux-64=2.28  # the oldest glibc that the wheels run on
  - rust=1.96
  - cmake>=3.28
  - ninja
  - patchelf>=0.18
  - pkg-config
  # Libraries
  - cli11>=2.7,<3
  - eigen
  - fmt=12
  - libboost-headers=1
  - libcurl=8
  - libhwy=1.4
  - nlohmann_json=3.12
  - openssl=3
  - prometheus-cpp=1
  - pugixml=1
  - simdutf=8
  - spdlog>=1.16  # older builds bring a copy of fmt that clashes with ours
  - tomlplusplus=3
  # Picture codecs; libheif's other build links x265, which is under the GPL
  - giflib
  - lcms2=2
  - libavif=1
  - libheif=1.*=lgpl*
  - libjpeg-turbo=3
  - libjxl
  - libpng=1.6
  - libtiff=4
  - libwebp-base=1
  - zlib
  # Video, audio and DICOM; FFmpeg's other build links x264 and x265, which are under the GPL
  - dcmtk=3
  - ffmpeg=8.*=lgpl*
  - openjpeg=2
  # Tables, archives and journals; libarchive's other build links LZO, which is under the GPL
  - libarchive=3.*=lgpl*
  - libarrow=24
  - libparquet=24
  - libiconv
  - libsqlite[build_number='>=100']  # the builds without ICU
  - libutf8proc=2
  # The Python package
  - nanobind=2
  - numpy=2
  - pip
  - python=3.12
  - pip:
      - pypdfium2==5.16.1  # carries PDFium, which draws PDF pages
