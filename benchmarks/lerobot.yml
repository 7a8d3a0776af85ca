# LeRobot, the oracle and the peer of the dataset stream. Its needs clash with ours, so it has an environment to itself.
name: ommat-lerobot
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - ffmpeg=8
  - pytorch-cpu
  - torchcodec
  - torchvision
  - pip
  - pip:
      - lerobot[dataset]==0.7.1
