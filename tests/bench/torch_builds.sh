#!/bin/sh
# Prints the interpreters of two builds of PyTorch, and installs them in .cache first if need be. On AMD CPUs the
# OpenBLAS build is the faster in f32, and the MKL build in bf16.
set -eu
if ! command -v micromamba >/dev/null; then
  echo 'Install micromamba, or name your own: make bench PYTHONS="path/to/python ..."' >&2
  exit 1
fi
build() {
  folder=$PWD/.cache/$1
  shift
  test -x "$folder/bin/python" || micromamba create -q -y -p "$folder" -c conda-forge python=3.12 numpy "$@" >&2
  printf '%s ' "$folder/bin/python"
}
build mkl pytorch-cpu
build openblas 'pytorch=*=cpu_generic*' 'libblas=*=*openblas' 'libopenblas=*=*openmp*'
