# The oracles of tests/peer, Apache Arrow, and the linter for JavaScript and CSS. After creating it, run its pip on requirements.txt.
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pip
  - numpy
  - pytorch-cpu
  - safetensors
  - biome=2.4
  - libparquet
  - pyarrow
