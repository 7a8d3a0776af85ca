# The linters and the fuzzers' compiler. ./run exec --linters makes an environment of them in the user's cache.
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Linters
  - clang-22
  - clang-format=22
  - clang-tools=22
  - mypy
  - python=3.12
  - ruff
  - shellcheck
  # Fuzzing, with the libraries of the project's GCC
  - clangxx=22
  - compiler-rt=22
  - libgcc-devel_linux-64=14
  - libstdcxx-devel_linux-64=14
  # For .ci/arm
  - gxx_impl_linux-aarch64=14
  - sysroot_linux-aarch64=2.28
