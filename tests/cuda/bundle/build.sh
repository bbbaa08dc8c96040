#!/bin/bash
# Builds the GPU check's programs so that they run on another machine, and packs them:
# build.sh BUILD BUNDLE JOBS [CMAKE_OPTION...]
set -euo pipefail
here=$(dirname "$0")
checkout=$here/../../..
build=$1 bundle=$2 jobs=$3

# Only the C library and NVIDIA's are left to the other machine. cuDNN loads that machine's libstdc++, so ours is hidden.
static='-s -static-libstdc++ -static-libgcc -Wl,--exclude-libs,ALL'
options=(-DGRADUS_CUDA=ON -DGRADUS_MPI=OFF -DGRADUS_FMT_AS_HEADERS=ON -DCMAKE_SKIP_RPATH=ON
  "-DCMAKE_EXE_LINKER_FLAGS=$static" "-DCMAKE_MODULE_LINKER_FLAGS=$static")
for package in csv CURL Parquet PCRE2 utf8proc ZLIB zstd; do options+=("-DCMAKE_DISABLE_FIND_PACKAGE_$package=ON"); done
if [ "$(uname -m)" = x86_64 ]; then options+=(-DGRADUS_ARCH=x86-64-v3); else options+=(-DGRADUS_ARCH=); fi

# With a GPU here, CMake builds for that one.
if [ ! -f "$build/CMakeCache.txt" ]; then
  nvidia-smi -L >/dev/null 2>&1 || export CUDAARCHS=${CUDAARCHS:-90-real}
  if command -v ninja >/dev/null; then export CMAKE_GENERATOR=${CMAKE_GENERATOR:-Ninja}; fi
fi

cmake -S "$checkout" -B "$build" "${options[@]}" "${@:4}"

generated=$build/tests/cuda/bundle
if [ ! -f "$generated/programs.txt" ]; then
  echo "The bundle needs the CUDA backend and the tests, and CMake left one of them out; see above." >&2
  exit 2
fi
cmake --build "$build" -j "$jobs" --target gpu_bundle_programs

mapfile -t programs <"$generated/programs.txt"
if [ "$(uname -m)" = x86_64 ]; then # For the stage `cpu`. This build also finds AMX.
  cmake -S "$checkout" -B "$build/avx512" "${options[@]}" -DGRADUS_CUDA=OFF -DGRADUS_TESTS=OFF -DGRADUS_ARCH=x86-64-v4 \
    -DCMAKE_CXX_FLAGS=-mavx512bf16 -DCMAKE_DISABLE_FIND_PACKAGE_minja=ON >/dev/null
  cmake --build "$build/avx512" -j "$jobs" --target bench
  programs+=("bench-avx512=$build/avx512/apps/bench")
fi
commit=$(git -C "$checkout" describe --always --dirty 2>/dev/null) || true
"$here/pack.sh" "$bundle" "$(<"$generated/description.txt")${commit:+, from commit $commit}" "${programs[@]}"
