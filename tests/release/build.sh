#!/bin/sh
# Builds some programs of the release in .cache, from git's history, and prints their folder: build.sh TARGET...
# GRADUS_ARCH sets -march. It prints nothing in a copy that lacks that history.
set -eu
cd "$(dirname "$0")/../.."
arch=${GRADUS_ARCH:-native}
release=.cache/release-$arch
if [ ! -f "$release/build/CMakeCache.txt" ]; then
  git cat-file -e b0a6d3e 2>/dev/null || { echo "This copy's history lacks the release, b0a6d3e." >&2 && exit 0; }
  mkdir -p "$release" && git archive b0a6d3e | tar -x -C "$release"
  cmake -S "$release" -B "$release/build" -DGRADUS_CUDA=OFF -DGRADUS_TESTS=OFF -DGRADUS_ARCH="$arch" >&2
fi
cmake --build "$release/build" -j "$(sh third_party/jobs.sh)" --target "$@" >&2
echo "$release/build/apps"
