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
expect fails 'from 1 to 16' N=17
expect fails 'from 1 to 16, or all' N=6 SKIP=five
expect fails 'no such folder' N=14 SOLUTION=1 DATA='no such folder'
expect fails 'takes no DATA' N=1 DATA=README.md
expect fails 'no such file.txt' N=12 SOLUTION=1 DATA='no such file.txt'

# expect_grades PYTHON-CONDITION VARIABLE...
expect_grades() {
  make grade BUILD="$build" "${@:2}" >/dev/null 2>&1 &&
    python3 -c "import json, sys; grades = json.load(sys.stdin); assert $1, grades" <"$build/grades.json" || exit
}
expect_grades 'grades["passed"] == grades["total"] == 2' N='2 14' SOLUTION=1
expect_grades 'grades["passed"] == 0 and "split_heads is not written" in grades["exercises"][0]["hint"]' N=6
