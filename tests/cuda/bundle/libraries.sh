# shellcheck shell=bash
# Finds NVIDIA's shared libraries, in a toolkit or in the pip packages that come with PyTorch.

# Prints the folders to look in, the preferred first.
library_folders() {
  local root nvcc
  tr ':' '\n' <<<"${LD_LIBRARY_PATH:-}"
  toolkit_folders "${CUDA_HOME:-}" "${CUDA_PATH:-}"
  # CUDA 12's packages have a folder each, such as nvidia/cublas/lib. Those of CUDA 13 share nvidia/cu13/lib.
  "${PYTHON:-python3}" -c 'import sys; print(*sys.path, sep="\n")' 2>/dev/null | while read -r root; do
    printf '%s\n' "$root"/nvidia/*/lib
  done
  if nvcc=$(command -v nvcc); then toolkit_folders "$(dirname "$(realpath "$nvcc")")/.."; fi
  toolkit_folders "${CONDA_PREFIX:-}" /usr/local/cuda /usr/local/cuda-* /opt/cuda
  PATH=$PATH:/sbin ldconfig -p 2>/dev/null | while read -r root; do
    [[ $root != lib@(cu|nv)*' => '* ]] || dirname "${root#* => }"
  done
}

toolkit_folders() {
  local root
  for root in "$@"; do
    [ -z "$root" ] || printf '%s\n' "$root"/{lib64,lib,extras/CUPTI/lib64}
  done
}

# find_library SONAME FOLDER...: prints the first folder that has it. If none has, it says what there is instead.
find_library() {
  local folder file others=''
  for folder in "${@:2}"; do
    [ -d "$folder" ] || continue
    if [ -e "$folder/$1" ]; then realpath "$folder" && return; fi
    for file in "$folder/${1%.so.*}".so.*; do
      [[ ${others} || ! -e $file ]] || others=$file
    done
  done
  echo "$1 was not found${others:+; $others is of another major version, which cannot take its place}." >&2
  return 1
}
