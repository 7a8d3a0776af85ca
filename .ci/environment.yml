# The linters that .ci/run adds to the project's environment.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - clang-22
  - clang-format=22
  - clang-tools=22
  - mypy
  - ruff
  - shellcheck
