# What the environment of ./run test --extras has besides the packages of ../environment.yml and environment.yml.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - pytorch-cpu  # PyPI's build brings gigabytes of CUDA
  - seaweedfs
  - torchdata
  - pip
  - pip:
      - ray[data]==2.61.0
