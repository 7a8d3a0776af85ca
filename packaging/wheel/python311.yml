# The headers of a Python that is too old for nanobind's stable ABI, and the tool that edits the wheels' libraries.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - patchelf>=0.18
  - python=3.11
