# shellcheck shell=bash disable=SC2034 # The scripts that source this use its variables.
# Installs the tools that the checks need, into the system and into .cache.

sh third_party/install.sh git python3 debootstrap openssl shellcheck clang-16 libclang-rt-16-dev clang-format-16 clang-tidy-16 libdnnl-dev \
  libdlpack-dev libopenblas-dev libopenmpi-dev openmpi-bin chromium fonts-dejavu-core "${packages:-}"

oracles=$PWD/.cache/oracles
python=$oracles/bin/python
if ! cat .ci/environment.yml .ci/requirements.txt | cmp -s - "$oracles/made-from"; then
  command -v micromamba >/dev/null || { echo "The checks need micromamba, for PyTorch and Apache Arrow." >&2; exit 1; }
  rm -rf "$oracles"
  micromamba create -q -y -p "$oracles" -f .ci/environment.yml
  "$python" -m pip install -q --root-user-action=ignore -r .ci/requirements.txt
  cat .ci/environment.yml .ci/requirements.txt >"$oracles/made-from"
fi

if [ -d /usr/local/cuda/bin ]; then PATH=$PATH:/usr/local/cuda/bin; fi
if ! command -v nvcc >/dev/null; then
  test -x .cache/cuda/bin/nvcc || micromamba create -q -y -p "$PWD/.cache/cuda" -c conda-forge cuda-nvcc-impl libcublas-dev nccl
  PATH=$PATH:$PWD/.cache/cuda/bin
  export NCCL_HOME=$PWD/.cache/cuda
fi
cuda_headers=$(nvcc --dryrun -x cu -c /dev/null 2>&1 | sed -n 's/^#\$ INCLUDES="-I\([^"]*\)".*/\1/p')

jobs=$(sh third_party/jobs.sh)
common_options="-DGRADUS_WERROR=ON -DGRADUS_ARROW_ROOT=$oracles"
# g++ is a fifth faster when it does not collect garbage until it holds 3 GB.
test_options="$common_options -DGRADUS_PYTHON=$python -DGRADUS_TEST_EXERCISES=ON -DCMAKE_CXX_FLAGS=--param=ggc-min-heapsize=3000000"
sources() { git ls-files "$@"; }
