# What .ci/run adds to the project's environment.
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Linters
  - clang-22
  - clang-format=22
  - clang-tools=22
  - mypy
  - ruff
  - shellcheck
  # Fuzzing
  - clangxx=22
  - compiler-rt=22
  # Without these, the tests of S3, PyTorch and Ray are skipped
  - pytorch-cpu
  - seaweedfs
  - torchdata
  - pip
  - pip:
      - ray[data]==2.61.0
