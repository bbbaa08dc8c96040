# shellcheck shell=bash disable=SC2154 # check.sh exports the folders.
# How a stage runs its checks and leaves their results. In the stage's folder, check.N has a check's name and then its
# result, and output.N what it printed.

started=0
skipped=77

json_string() {
  local text=${1//\\/\\\\}
  text=${text//\"/\\\"}
  printf '"%s"' "${text//[^[:print:]]/ }"
}

# Shows a line on the terminal too, when the stage has ended.
report() { echo "  $*" | tee -a "$results_folder/report"; }

# measure NAME JSON: adds a value to summary.json.
measure() { printf '%s\t%s\n' "$1" "$2" >>"$results_folder/measured"; }

# skip REASON; return
skip() {
  echo "$*"
  return $skipped
}

# finish_check FILE RESULT: prints the check's part of the log, in one piece.
finish_check() {
  local output=${1%/*}/output.${1##*.} heading
  heading="$(head -n 1 "$1"): $2"
  echo "$2" >>"$1"
  touch "$output"
  cat - "$output" <<<"---- $heading"
  [ "$2" = passed ] || echo "  $heading" >>"${1%/*}/report"
  [[ $2 =~ ^(passed|skipped) ]] || tail -n 7 "$output" | pr -t -o 4 >>"${1%/*}/report"
}

run_check() {
  local file result status
  printf -v file '%s/check.%03d' "$results_folder" $started
  local output=$results_folder/output.${file##*.}
  echo "$1" >"$file"
  ("${@:2}") >"$output" 2>&1
  status=$?
  if ((status == 0)); then
    result=passed
  elif ((status == skipped)); then
    result="skipped: $(tail -n 1 "$output")"
  elif ((status > 128 && status < 160)); then
    result="crashed with SIG$(kill -l $status)"
  else
    result=failed
  fi
  finish_check "$file" "$result"
}

# check NAME COMMAND...
check() {
  started=$((started + 1))
  run_check "$@"
}

# As `check`, but beside up to three others, each with two CPUs. It is not for timing.
check_in_background() {
  local cpus
  cpus=$(nproc)
  while (($(jobs -pr | wc -l) >= (cpus >= 8 ? 4 : (cpus + 1) / 2))); do wait -n; done
  started=$((started + 1))
  run_check "$@" &
}

# test_case NUMBER NAME FILTER...: runs one of the cases that the filters select. doctest also succeeds if it runs none.
test_case() {
  local output=$results_folder/doctest.$BASHPID
  "${wrapper[@]}" gpu_tests "${@:3}" --first="$1" --last="$1" --duration --no-intro --no-path-filenames | tee "$output" || return
  [[ $(<"$output") = *" s: $2"$'\n'* ]] || fail 'doctest did not run this case' || return
  [[ $(<"$output") =~ assertions:\ +[1-9] ]] || skip 'it has nothing to check on this machine'
}

# check_test_cases FILTER...: each case gets a process, because after a kernel's fault all later CUDA calls fail.
# They run under the command in the array `wrapper`, and with `label` before their names.
check_test_cases() {
  local listed name number=0
  if listed=$(gpu_tests "$@" --list-test-cases --no-intro 2>&1); then
    while read -r name; do
      [[ $name = '[doctest]'* || $name = ====* ]] && continue
      number=$((number + 1))
      check_in_background "${label:-}$name" test_case $number "$name" "$@"
    done <<<"$listed"
  fi
  ((number > 0)) || check "the list of test cases for $*" fail "gpu_tests failed, or listed none: $listed"
}

fail() {
  echo "$*"
  return 1
}

# number_in JSON KEY: prints the value, if it is a number that is not negative.
number_in() { [[ $1 =~ \"$2\":\ ?([0-9]+(\.[0-9]+)?(e[-+]?[0-9]+)?)[,}] ]] && echo "${BASH_REMATCH[1]}"; }

# is_close ACTUAL EXPECTED N: whether they differ by at most EXPECTED / N. Bash has only integers, so it counts millionths.
# A fourth number is the expected one as bf16 rounds it, and adds twice its own distance to the bound.
is_close() {
  local actual expected rounded
  printf -v actual '%.6f' "$1" && printf -v expected '%.6f' "$2" && printf -v rounded '%.6f' "${4:-$2}" || return
  ((${#actual} < 15 && ${#expected} < 15 && ${#rounded} < 15)) || return
  actual=$((10#${actual/./} - 10#${expected/./})) rounded=$((10#${rounded/./} - 10#${expected/./}))
  (((${actual#-} - 2 * ${rounded#-}) * $3 <= 10#${expected/./}))
}

# ratio A B: prints A / B with two decimals.
ratio() {
  local a b
  printf -v a '%.0f' "$1"
  printf -v b '%.0f' "$2"
  while ((a > 10 ** 13)); do a=$((a / 10)) b=$((b / 10)); done # Bash has 64 bits.
  printf '%.2f' "$((10000 * a / b))e-4"
}

# same_metrics ACTUAL EXPECTED KEY=N...: compares two files of JSON lines, each key to within one part in its N.
# The variable `rounded` may name a third file, for is_close.
same_metrics() {
  local actual expected line tolerance key wanted found compared=0 wrong=0
  local in_bf16
  mapfile -t actual <"$1" && mapfile -t expected <"$2" && mapfile -t in_bf16 <"${rounded:-$2}" || return
  ((${#actual[@]} == ${#expected[@]})) || fail "the GPU logged ${#actual[@]} lines, and the CPU ${#expected[@]}" || return
  for line in "${!expected[@]}"; do
    for tolerance in "${@:3}"; do
      key=${tolerance%=*}
      [[ ${expected[line]} = *\"$key\"* ]] || continue
      compared=$((compared + 1))
      found='' wanted=''
      if wanted=$(number_in "${expected[line]}" "$key") && found=$(number_in "${actual[line]}" "$key") &&
        is_close "$found" "$wanted" "${tolerance#*=}" "$(number_in "${in_bf16[line]}" "$key")"; then
        echo "line $((line + 1)): $key is $found, and $wanted on the CPU"
      else
        echo "line $((line + 1)): $key is ${found:-no number}, and ${wanted:-no number} on the CPU: NOT within 1/${tolerance#*=}"
        wrong=$((wrong + 1))
      fi
    done
  done
  ((compared > 0 && wrong == 0)) || fail "$wrong of $compared numbers differ"
}
