# The conda package, for rattler-build. Its libraries are those of environment.yml.
package:
  name: ommat
  version: 0.1.0

source:
  path: ..

build:
  script:
    # conda's own flags would override ours, which keep the bits of results the same in every build.
    - unset CFLAGS CXXFLAGS
    - export CMAKE_GENERATOR=Ninja CMAKE_BUILD_PARALLEL_LEVEL=$CPU_COUNT
    - ${{ PYTHON }} -m pip install . --no-deps --no-build-isolation --verbose
    - mkdir -p "$PREFIX/share/bash-completion/completions" "$PREFIX/share/fish/vendor_completions.d"
    - '"$PREFIX/bin/ommat" completion bash > "$PREFIX/share/bash-completion/completions/ommat"'
    - '"$PREFIX/bin/ommat" completion fish > "$PREFIX/share/fish/vendor_completions.d/ommat.fish"'

requirements:
  build:
    - cmake >=3.28
    - gxx_${{ target_platform }} 14.*
    - ninja
    - pkg-config
    - rust 1.96.*
    - sysroot_${{ target_platform }} 2.28.*
  host:
    - cli11 >=2.7,<3
    - dcmtk 3.*
    - eigen
    - ffmpeg 8.* lgpl*
    - fmt 12.*
    - giflib
    - lcms2 2.*
    - libarchive 3.* lgpl*
    - libarrow 24.*
    - libavif 1.*
    - libboost-headers 1.*
    - libcurl 8.*
    - libheif 1.* lgpl*
    - libhwy 1.4.*
    - libiconv 1.*
    - libjpeg-turbo 3.*
    - libjxl
    - libparquet 24.*
    - libpng 1.6.*
    - libsqlite
    - libtiff 4.*
    - libutf8proc 2.*
    - libwebp-base 1.*
    - nanobind 2.*
    - nlohmann_json 3.12.*
    - openjpeg 2.*
    - openssl 3.*
    - pip
    - prometheus-cpp 1.*
    - pugixml 1.*
    - python 3.12.*
    - scikit-build-core
    - simdutf 8.*
    - spdlog >=1.16
    - tomlplusplus 3.*
    - zlib
  run:
    - ${{ pin_compatible('dcmtk', upper_bound='x.x.x') }}
    - ${{ pin_compatible('tomlplusplus') }}
    - ffmpeg * lgpl*
    - libarchive * lgpl*
    - libheif * lgpl*
    - numpy >=1.26
    - pypdfium2 >=5.5
    - python

about:
  summary: Vision-language models over pictures, video and whole datasets, on ordinary CPUs
  license: Apache-2.0
  license_file: LICENSE
