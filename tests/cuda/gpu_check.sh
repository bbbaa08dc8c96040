#!/bin/bash
# Everything that needs a real GPU, in one go and without a network. It ends with a table.
set -uo pipefail
build=${BUILD:-build-gpu}
python=${PYTHON:-python3}
logs=$build/logs
mkdir -p "$logs"
rows=()
failures=0

# step NAME COMMAND...
step() {
  local name=$1 start=$SECONDS result=passed
  shift
  echo "== $name" >&2
  if ! "$@" >"$logs/$name.log" 2>&1; then
    result=FAILED
    failures=$((failures + 1))
    tail -n 25 "$logs/$name.log" >&2
  fi
  rows+=("| $name | $result | $((SECONDS - start)) |")
  [ $result = passed ]
}

build_all() {
  command -v ninja >/dev/null && export CMAKE_GENERATOR=Ninja
  # shellcheck disable=SC2086 # several options
  cmake -S . -B "$build" -DGRADUS_CUDA=ON -DCMAKE_PREFIX_PATH="$PWD/.cache/offline/usr" -DFETCHCONTENT_FULLY_DISCONNECTED=ON ${CMAKE_ARGS:-} &&
    cmake --build "$build" -j "$(sh third_party/jobs.sh)" --target gpu_tests train_gpt generate evaluate bench
}

gpu_tests() { "$build/tests/cuda/gpu_tests" "$@"; }
sanitize() { timeout 90 compute-sanitizer --error-exitcode 1 --tool "$1" "$build/tests/cuda/gpu_tests" --test-case="$2"; }

train() {
  "$build/apps/train_gpt" --device cuda --steps 300 --out "$build/run" --overwrite --json |
    "$python" -c 'import json, sys; run = json.load(sys.stdin); print(run); sys.exit(run["val_loss"] > 2.5)'
}

workloads=(gpu-gpt2-124m gpu-dsmfn-124m)

# Fills torch.compile's cache while our build keeps the CPUs busy.
warm_up_torch() {
  for workload in "${workloads[@]}"; do
    "$python" -B tests/bench/torch_step.py "$workload" --device cuda --dtype bf16 --compile --seconds 0
  done
}

warm_up_torch >"$logs/torch.log" 2>&1 &
if step build build_all && step gpu nvidia-smi; then
  step op-table gpu_tests --source-file='*/ops_test.cpp'
  step replay gpu_tests --source-file='*/training_test.cpp'
  step exact-resume gpu_tests --source-file='*/apps_test.cpp'
  step memcheck sanitize memcheck 'every op in bf16*,strided*'
  step racecheck sanitize racecheck 'rows that are wide*'
  step training train
  wait
  step bench "$python" -B tests/bench/compare.py "$build/apps/bench" --python "$(command -v "$python")" --device cuda \
    --dtypes bf16 --torch compiled --seconds 3 --workloads "${workloads[@]}" && grep '^|' "$logs/bench.log"
fi
wait

printf '\n| Check | Result | Seconds |\n|---|---|--:|\n'
printf '%s\n' "${rows[@]}"
echo "The logs are in $logs."
[ $failures = 0 ]
