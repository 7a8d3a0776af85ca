# The headers of a Python that is too old for nanobind's stable ABI.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
