# What the tests need besides ../environment.yml. ./run test adds these packages to .env/.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gtest=1
  - gmock=1
  - nodejs>=22
  - openpyxl
  - pillow
  - pyarrow
  - pydicom=3
  - pytest
  - pytest-xdist
  - pip
  - pip:
      - anthropic==2.25.0
      - av==19.1.0  # its wheel has the H.264 and HEVC encoders that make the tests' videos
      - openai==3.76.1
      - openmed==3.1.0
      - playwright==1.66.1
      - pylibjpeg
      - pylibjpeg-libjpeg
      - pylibjpeg-openjpeg
