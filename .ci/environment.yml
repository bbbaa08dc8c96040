# The oracles of tests/peer, and Apache Arrow. After creating it, run its pip on requirements.txt.
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pip
  - numpy
  - pytorch-cpu
  - safetensors
  - libparquet
  - pyarrow
