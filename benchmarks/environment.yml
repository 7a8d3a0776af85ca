# The oracle and the peers. Only ./run benchmarks and ./run references need this environment.
name: ommat-peers
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pytorch-cpu
  - torchvision
  - pillow
  - pyarrow
  - onednn
  - pip
  - pip:
      - transformers==5.17.0
      - av
      - openvino
      - num2words
      - sentencepiece
      - pypdfium2
