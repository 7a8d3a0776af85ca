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
      - instructor==1.18.0
      - langchain==1.7.1
      - langchain-anthropic==1.9.3
      - langchain-openai==1.8.11
      - litellm==1.115.1
      - ray[data]==2.61.0
