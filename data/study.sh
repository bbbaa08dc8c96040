#!/bin/sh
# Makes the two corpora of docs/dsmfn.md in data/cache, from Debian's dict-gcide and python3.11-doc.
set -eu
export LC_ALL=C
prepare=${1:-build/apps/prepare}
mkdir -p data/cache

# Blocks of 100 lines change places, so that the end, which validates, is like the rest.
make_corpus() {
  awk '{ print int(NR / 100) * 7919 % 10007 "\t" $0 }' | sort -s -n -k 1,1 | cut -f 2- >"data/cache/$1.txt"
  "$prepare" "data/cache/$1.txt" --encoding "$2" --tokenizer bpe:1024 --val-fraction "$3" --out "data/cache/$1" --overwrite
}

if [ ! -f /usr/share/dictd/gcide.dict.dz ] || [ ! -d /usr/share/doc/python3.11/html/_sources ]; then
  echo "First, as root: apt install dict-gcide python3.11-doc" >&2
  exit 1
fi
zcat /usr/share/dictd/gcide.dict.dz | make_corpus gcide latin1 0.008
find /usr/share/doc/python3.11/html/_sources -name '*.txt' | sort | xargs cat | make_corpus python-docs utf-8 0.03
