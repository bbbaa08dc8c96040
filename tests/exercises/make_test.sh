#!/bin/bash
# `make exercise`, as a student calls it: make_test.sh BUILD
set -u
cd "$(dirname "$0")/../.." || exit

# expect passes|fails TEXT VARIABLE...
expect() {
  output=$(make exercise BUILD="$build" "${@:3}" 2>&1) && result=passes || result=fails
  [[ $result = "$1" && $output = *"$2"* ]] && return
  printf '%s\nmake exercise %s %s, and should say: %s\n' "$output" "${*:3}" "$result" "$2" >&2
  exit 1
}

build=$1
expect fails 'multiply is not written yet' N=1
expect passes 'Exercise 6 passes' N=6 SOLUTION=1
expect fails 'uses your exercise 5, which does not pass yet' N=6 SKIP=4
expect fails 'split_heads is not written yet' N=6 SKIP='4, 5'
expect fails 'uses your exercise 4' N=6
expect fails 'from 1 to 12' N=13
expect fails 'from 1 to 12, or all' N=6 SKIP=five
expect fails 'takes no DATA' N=1 DATA=README.md
expect fails 'no such file.txt' N=12 SOLUTION=1 DATA='no such file.txt'
