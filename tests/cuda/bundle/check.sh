#!/bin/bash
# The bundle's `check`: runs each stage of stages.sh under its time limit, and keeps summary.json and check.log current.
# shellcheck disable=SC2154 # The manifest sets `build`.
set -uo pipefail
export LC_ALL=C
bundle=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
# shellcheck source=tests/cuda/bundle/stages.sh
source "$bundle/stages.sh" || exit 2

usage() {
  printf 'Checks the CUDA backend of Gradus on this machine, and writes summary.json and check.log into OUT_DIR.\n'
  printf 'Usage: check OUT_DIR [STAGE[=SECONDS]...]\n\n%-10s %s\n' Stage 'Limit in seconds'
  for stage in "${all_stages[@]}"; do printf '%-10s %4d  %s\n' "$stage" "${limits[$stage]}" "${purposes[$stage]}"; done
  printf '\nPYTHON names the interpreter that has PyTorch, and CUDA_HOME a toolkit.\n'
}

refuse() {
  echo "check: $*" >&2
  exit 2
}

# Sets `out`, `stages` and `limits`.
parse_arguments() {
  if [[ " $* " = *" --help "* || " $* " = *" -h "* ]]; then usage && exit; fi
  if [[ -z ${1:-} || $1 = -* ]]; then usage >&2 && exit 2; fi
  [[ -z ${limits[${1%%=*}]:-} ]] || refuse "the first argument is the folder for the results, and '$1' is a stage"
  out=$1
  stages=(setup)
  for word in "${@:2}"; do
    stage=${word%%=*}
    [[ $stage && ${limits[$stage]:-} ]] || refuse "a stage must be one of ${all_stages[*]}; got '$word'"
    if [[ $word = *=* ]]; then
      [[ ${word#*=} =~ ^[1-9][0-9]{0,5}$ ]] || refuse "a limit must be a whole number of seconds; got '$word'"
      limits[$stage]=${word#*=}
    fi
    [[ " ${stages[*]} " = *" $stage "* ]] || stages+=("$stage")
  done
  [ $# -gt 1 ] || stages=("${all_stages[@]}")
}

# Claims the two files in `out`, and makes the temporary folders.
prepare_folders() {
  mkdir -p -- "$out" && out=$(realpath -- "$out") || exit 2
  for file in summary.json check.log; do
    [[ ! -e $out/$file && ! -L $out/$file ]] || refuse "$out/$file exists, and is never replaced; name another folder"
  done
  scratch=$(mktemp -d -t gradus-check.XXXXXX) && scratch=$(realpath "$scratch") || exit 2
  runs=$scratch
  trap 'rm -rf "$scratch" "$runs"' EXIT
  # A run of the 124M shape saves 1.4 GB, which a slow disk cannot take within the limit.
  if [[ -w /dev/shm ]] && (($(stat -f -c '%a * %S' /dev/shm) > 8 << 30)); then
    runs=$(mktemp -d -p /dev/shm gradus-check.XXXXXX) || runs=$scratch
  fi
  log=$out/check.log
  (set -o noclobber && : >"$log") || exit 2
  export bundle scratch runs
}

declare -A results seconds details

# write_summary IS_COMPLETE. The rename means that a reader never sees half a file.
write_summary() {
  local draft stage separator='' passed=$1
  [ "$failures" = 0 ] || passed=false
  draft=$(mktemp -p "$out" .summary.XXXXXX) || return
  {
    printf '{"complete": %s, "passed": %s, "emulated": %s, "build": %s, "seconds": %d, "stages": [' \
      "$1" "$passed" "$is_emulated" "$(json_string "$build")" $SECONDS
    for stage in "${stages[@]}"; do
      printf '%s\n {"name": "%s", "result": "%s", "seconds": %s, "limit": %d, %s}' "$separator" "$stage" \
        "${results[$stage]:-not run}" "${seconds[$stage]:-null}" "${limits[$stage]}" \
        "${details[$stage]:-\"checks\": {\}, \"measured\": {\}}"
      separator=,
    done
    printf '\n]}\n'
  } >"$draft" && chmod +r "$draft" && mv "$draft" "$out/summary.json"
}

# collect STAGE [ENDING]: sets its result and details from the files that checks.sh left. ENDING says what cut it short.
collect() {
  local folder=$scratch/$1 ending=${2:-} result=skipped checks='' measured='' file name outcome value
  for file in "$folder"/check.*; do
    [ -e "$file" ] || continue
    { read -r name && read -r outcome; } <"$file" || {
      outcome=${ending:-failed}
      finish_check "$file" "$outcome" >>"$log"
    }
    checks+="${checks:+,}"$'\n  '"$(json_string "$name"): $(json_string "$outcome")"
    case $outcome in
      passed) [ $result = failed ] || result=passed ;;
      skipped*) ;;
      *) result=failed ;;
    esac
  done
  while IFS=$'\t' read -r name value; do
    measured+="${measured:+,}"$'\n  '"$(json_string "$name"): $value"
  done <"$folder/measured"
  [ -n "$checks" ] || result=failed
  results[$1]=${ending:-$result}
  details[$1]="\"checks\": {$checks}, \"measured\": {$measured}"
}

# `timeout` gives the stage a process group. It gets SIGKILL, since train_gpt's answer to SIGTERM needs a working GPU.
run_stage() {
  local stage=$1 start=$SECONDS ending='' status
  mkdir "$scratch/$stage" && touch "$scratch/$stage"/{measured,report}
  results[$stage]=running
  write_summary false
  echo "==== $stage, at $SECONDS s" >>"$log"
  # shellcheck disable=SC2016 # The inner shell expands them.
  timeout --signal=KILL "${limits[$stage]}" "$BASH" -uo pipefail -c 'source "$bundle/stages.sh"; enter_stage "$1"' bash "$stage" \
    </dev/null >>"$log" 2>&1 &
  local group=$!
  [ -n "$interruption" ] || wait $group 2>/dev/null
  status=$?
  if [ -n "$interruption" ]; then { kill -KILL $group && wait $group; } 2>/dev/null; fi
  kill -KILL -- -$group 2>/dev/null
  seconds[$stage]=$((SECONDS - start))
  if [ -n "$interruption" ]; then
    ending=interrupted
  elif ((status > 128 && seconds[$stage] >= limits[$stage])); then
    ending='timed out'
  elif ((status != 0)); then
    ending=failed
  fi
  collect "$stage" "$ending"
  [[ ${results[$stage]} =~ ^(passed|skipped)$ ]] || failures=$((failures + 1))
  printf '%-10s %-11s %3d s\n' "$stage" "${results[$stage]}" "${seconds[$stage]}" | tee -pa "$log"
  head -n 24 "$scratch/$stage/report" | cut -c 1-200
}

parse_arguments "$@"
prepare_folders
failures=0
interruption=''
trap 'interruption=129' HUP
trap 'interruption=130' INT
trap 'interruption=143' TERM
trap : PIPE # The files are still written if the terminal's reader has gone.

echo "$build" | tee -pa "$log"
if $is_emulated; then echo "The GPU is emulated, so the shapes are small and no time means anything." | tee -pa "$log"; fi
for stage in "${stages[@]}"; do
  [ -n "$interruption" ] || run_stage "$stage"
done
if [ -n "$interruption" ]; then
  write_summary false
  exit "$interruption"
fi
write_summary true || exit 1
echo "$failures of ${#stages[@]} stages failed. summary.json and check.log are in $out."
[ $failures = 0 ]
