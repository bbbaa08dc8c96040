# shellcheck shell=bash disable=SC2034,SC2154 # It shares variables with check.sh, checks.sh and the manifest.
# The stages of the GPU check, the most informative first.

# shellcheck source=/dev/null # pack.sh writes it.
source "$bundle/manifest.sh" || return
# shellcheck source=tests/cuda/bundle/checks.sh
source "$bundle/checks.sh"
# shellcheck source=tests/cuda/bundle/libraries.sh
source "$bundle/libraries.sh"

declare -A limits purposes
all_stages=()

# add_stage NAME SECONDS PURPOSE. The limits add up to less than ten minutes.
add_stage() {
  all_stages+=("$1")
  limits[$1]=$2
  purposes[$1]=$3
  if $is_emulated; then limits[$1]=$((20 * $2)); fi
}

add_stage setup 15 "Unpacks the programs and finds NVIDIA's libraries; it always runs"
add_stage smoke 30 'Four steps of a tiny model, against the CPU'
add_stage ops 45 'Every op in double, float and bf16, against the CPU'
add_stage training 35 'Short runs of each variant and a longer one, against the CPU'
add_stage replay 35 'CUDA graphs, and an exact resume'
add_stage 124m 60 "Two steps of the 124M shapes, against the CPU's losses and gradient norms"
add_stage speed 60 'Tokens a second, and the time of each kernel'
add_stage settings 80 "train_gpt's speed with windows, dropout, documents, other contexts and routing"
add_stage programs 30 'generate, LoRA, gradcheck, inspect and compare_ffn'
add_stage cpu 50 "The host's cores: a step on 1, 4 and all of them, in f32 and bf16, beside PyTorch"
add_stage torch 100 'The same GPT-2 step under torch.compile, if there is a PyTorch'
add_stage sanitizer 55 "compute-sanitizer's memcheck and racecheck, if it is there"

enter_stage() {
  results_folder=$scratch/$1
  python=${PYTHON:-python3}
  wrapper=()
  user_library_path=${LD_LIBRARY_PATH:-}
  export TMPDIR=$scratch GRADUS_APPS=$scratch/bin
  PATH=$GRADUS_APPS:$PATH
  # shellcheck source=/dev/null # The setup stage writes it.
  [ ! -e "$scratch/machine.sh" ] || source "$scratch/machine.sh"
  ulimit -c 0
  "stage_$1"
  wait
}

# remember NAME VALUE: sets a variable for the later stages.
remember() { printf 'export %s=%q\n' "$1" "$2" >>"$scratch/machine.sh"; }

stage_setup() {
  remember dtype bf16
  remember gpu_mib 0
  mkdir "$GRADUS_APPS"
  seq 30000 >"$scratch/text.txt"
  check 'unpack the programs' tar -xzf "$bundle/programs.tar.gz" -C "$GRADUS_APPS" --no-same-owner
  check "find NVIDIA's libraries" find_libraries
  check 'describe the GPU' describe_gpu
}

find_libraries() {
  local folders library folder path='' is_missing=false
  mapfile -t folders < <(library_folders)
  for library in "${libraries[@]}" "${optional_libraries[@]}"; do
    if folder=$(find_library "$library" "${folders[@]}"); then
      measure "$library" "$(json_string "$folder")"
      echo "$library is in $folder"
      [[ :$path: = *":$folder:"* ]] || path+=${path:+:}$folder
    elif [[ " ${libraries[*]} " = *" $library "* ]]; then
      is_missing=true
    fi
  done
  remember LD_LIBRARY_PATH "$path${path:+${user_library_path:+:}}$user_library_path"
  ! $is_missing || fail "Name a toolkit that has it in CUDA_HOME, a Python whose PyTorch has it in PYTHON, or its folder in" \
    "LD_LIBRARY_PATH. Or build the bundle with this machine's version of CUDA."
}

describe_gpu() {
  local line name capability memory driver
  if $is_emulated || ! command -v nvidia-smi >/dev/null; then
    skip 'the GPU is emulated, or there is no nvidia-smi'
    return
  fi
  local first=${CUDA_VISIBLE_DEVICES:-0}
  line=$(nvidia-smi --id="${first%%,*}" --query-gpu=name,compute_cap,memory.total,driver_version --format=csv,noheader,nounits) ||
    fail "$line" || return
  IFS=, read -r name capability memory driver <<<"${line//, /,}"
  report "$name, compute capability $capability, $memory MiB, driver $driver; $(nproc) CPUs"
  measure gpu "$(json_string "$line")"
  [[ ! $memory =~ ^[0-9]+$ ]] || remember gpu_mib "$memory"
  [[ $capability != [0-7].* ]] || remember dtype f32
  nvidia-smi
}

# train NAME FLAG...: keeps only the run's metrics, as NAME.jsonl.
train() {
  local run=$runs/run-$1 status
  echo "train_gpt ${*:2}"
  "${wrapper[@]}" train_gpt "${@:2}" --sample-tokens 0 --out "$run" --json
  status=$?
  ((status != 0)) || cp "$run/metrics.jsonl" "$scratch/$1.jsonl"
  rm -rf "$run"
  return $status
}

# follows_cpu MODEL "KEY=N..." FLAG...: trains the model in the array MODEL on the GPU, with those flags added, and in f32
# on the CPU. The metrics must agree as in same_metrics.
follows_cpu() {
  local -n model=$1
  local name=$1-$BASHPID tolerances
  read -ra tolerances <<<"$2"
  train "$name" "${model[@]}" --device cuda "${@:3}" || return
  [ -e "$scratch/$1.jsonl" ] || train "$1" "${model[@]}" --device cpu --dtype f32 || return
  same_metrics "$scratch/$name.jsonl" "$scratch/$1.jsonl" "${tolerances[@]}"
}

# rounds_like_cpu MODEL "KEY=N..." FLAG...: the same in bf16, where each metric may also be twice as far from f32 as
# the CPU's own bf16 is.
rounds_like_cpu() {
  local -n rounded_model=$1
  local rounded=$scratch/$1-bf16.jsonl
  [ -e "$rounded" ] || train "$1-bf16" "${rounded_model[@]}" --device cpu --dtype bf16 || return
  follows_cpu "$@" --dtype bf16
}

uses_cudnn() { $has_cudnn && [ "$dtype" = bf16 ]; }

tiny=(--data "${scratch:-}/text.txt" --ffn swiglu --layers 1 --dim 64 --context 16 --batch 2 --steps 4 --optimizer sgd
  --val-tokens 32 --eval-every 4)

# The tolerances are those of the tests: 1e-4 for training in f32, and 2^-6 for bf16.
stage_smoke() {
  check 'f32, launched one by one' follows_cpu tiny 'loss=10000 grad_norm=10000 val_loss=10000' --dtype f32 --no-graph
  local within='loss=64 grad_norm=64 val_loss=64'
  if uses_cudnn; then check 'bf16 without cuDNN' follows_cpu tiny "$within" --dtype bf16 --attention-kernel unfused; fi
  check "$dtype, as a graph" follows_cpu tiny "$within" --dtype "$dtype"
}

# Whatever is in device/ and belongs to no other stage.
stage_ops() { check_test_cases --source-file='*/device/*' --source-file-exclude='*/training_test.cpp,*/apps_test.cpp'; }

replay_cases='*replay*,*recorded*,*graph*'

# Over a longer run rounding parts the two devices' weights, so only their final losses are compared, to 5%.
stage_training() {
  local longer=(--steps 200 --eval-every 200 --val-tokens 16384)
  if $is_emulated; then longer=(--steps 10 --eval-every 10 --val-tokens 64 --layers 1 --dim 32 --context 16 --batch 2); fi
  check_in_background "train_gpt's default model" follows_cpu longer val_loss=20
  check_test_cases --source-file='*/device/training_test.cpp' --test-case-exclude="$replay_cases"
}

stage_replay() {
  check_test_cases --source-file='*/device/apps_test.cpp'
  check_test_cases --source-file='*/device/training_test.cpp' --test-case="$replay_cases"
}

# Every new model has a loss near ln(vocabulary), so the gradient's norm and the losses after each update say more than the
# first loss does. Plain SGD keeps an error in the gradient in proportion.
stage_124m() {
  # Read in pairs, these bytes are ids of up to 49,858.
  tr 0-9 '\271-\302' <"$scratch/text.txt" >"$scratch/ids.bin"
  local shape=(--step-tokens 1024 --val-tokens 1024) within='loss=1000 grad_norm=64 val_loss=1000'
  if $is_emulated; then shape=(--step-tokens 8 --val-tokens 8 --context 8 --layers 1 --dim 8 --heads 1); fi
  shape+=(--data "$scratch/ids.bin" --vocab 50257 --batch 1 --steps 2 --optimizer sgd --momentum 0 --lr 0.002 --warmup 0 --decay none)
  local gpt2_124m=(--preset gpt2-124m "${shape[@]}") dsmfn_124m=(--preset dsmfn-124m "${shape[@]}")
    local tightly='loss=10000 grad_norm=10000 val_loss=10000'
  check 'GPT-2 in f32' follows_cpu gpt2_124m "$tightly" --dtype f32
  check 'DSMFN in f32' follows_cpu dsmfn_124m "$tightly" --dtype f32
  [ "$dtype" = bf16 ] || return 0
  check 'GPT-2 in bf16' rounds_like_cpu gpt2_124m "$within"
  check 'DSMFN in bf16' rounds_like_cpu dsmfn_124m "$within"
  if uses_cudnn; then
    check 'GPT-2 without cuDNN' rounds_like_cpu gpt2_124m "$within" --attention-kernel unfused
    check "GPT-2 with cuDNN's fastest" rounds_like_cpu gpt2_124m "$within" --attention-kernel fastest
  fi
}

# Sets the workloads of bench. 64 sequences of the 124M shapes need a large GPU.
choose_workloads() {
  gpt2=gpt2-124m dsmfn=small-dsmfn swiglu=small-swiglu
  if ((gpu_mib >= 70000)); then gpt2=gpu-gpt2-124m dsmfn=gpu-dsmfn-124m swiglu=gpu-swiglu-124m; fi
  if $is_emulated; then gpt2=tiny dsmfn=tiny swiglu=tiny; fi
}

# timed NAME COMMAND...: keeps the JSON that it prints. A time that was to be cuDNN's, and is not, fails.
timed() {
  local output=$results_folder/timed line json='' fallback='' speed
  "${@:2}" 2>&1 | tee "$output" || return
  while read -r line; do
    [[ $line != '{"'*'}' ]] || json=$line
    [[ $line != 'Attention is not fused'* ]] || fallback=$line
  done <"$output"
  speed=$(number_in "$json" tokens_per_s) || fail 'it printed no speed' || return
  measure "$1" "$json"
  echo "$speed" >"$scratch/$1.speed"
  report "$1: $(printf '%.0f' "$speed") tokens/s, $(number_in "$json" device_mb) MB"
  if [ -n "$fallback" ] && uses_cudnn; then
    measure "$1: fallback" "$(json_string "$fallback")"
    return 1
  fi
}

# compare_speeds NAME OTHER
compare_speeds() {
  [[ -e $scratch/$1.speed && -e $scratch/$2.speed ]] || return 0
  local times
  times=$(ratio "$(<"$scratch/$1.speed")" "$(<"$scratch/$2.speed")") || return 0
  measure "$1 over $2" "$times"
  report "$1 runs at $times times the speed of $2"
}

# time_step NAME WORKLOAD FLAG...
time_step() {
  local seconds=2
  if $is_emulated; then seconds=0; fi
  check "$1" timed "$1" bench "${@:2}" --device cuda --dtype "$dtype" --seconds $seconds --json
}

# The driver loads kernel_times.so into bench, and it prints a table at exit. Without it, bench times each op.
profile() {
  local command=(bench "$1" --device cuda --dtype "$dtype" --seconds 0) output
  if [ -e "$GRADUS_APPS/kernel_times.so" ]; then
    output=$(CUDA_INJECTION64_PATH=$GRADUS_APPS/kernel_times.so "${command[@]}" 2>&1)
    local status=$?
    echo "$output"
    [[ $status != 0 || $output != *'launches  kernel'* ]] || return 0
  fi
  report "CUPTI gave no times for the kernels of $1, so the log has those of its ops"
  "${command[@]}" --profile
}

stage_speed() {
  choose_workloads
  time_step GPT-2 "$gpt2"
  check "GPT-2's kernels" profile "$gpt2"
  time_step DSMFN "$dsmfn"
  time_step SwiGLU "$swiglu"
  compare_speeds DSMFN SwiGLU
  if uses_cudnn; then
    time_step "GPT-2 with cuDNN's fastest" "$gpt2" --attention-kernel fastest
    time_step 'GPT-2 without cuDNN' "$gpt2" --attention-kernel unfused
  fi
  check "DSMFN's kernels" profile "$dsmfn"
}

# setting NAME FLAG...: times the model in the array `plain` with those flags, and compares the FLOP/s with the first.
setting() {
  local output=$results_folder/setting json speed
  train "setting-$BASHPID" "${plain[@]}" "${@:2}" 2>&1 | tee "$output" || return
  json=$(tail -n 1 "$output")
  speed=$(number_in "$json" flops_per_s) || fail 'it printed no speed' || return
  printf '%.0f' "$speed" >"$scratch/$1.speed"
  measure "$1" "$json"
  [ "$1" = plain ] || compare_speeds "$1" plain
  [[ $json = *'"graph":true'* ]] || fail 'the step was not recorded as a graph' || return
  ! uses_cudnn || [[ $(<"$output") != *'Attention is not fused'* ]] || fail 'attention left cuDNN'
}

# The tokens are bytes, so the head is small, and attention weighs more than at a real vocabulary.
stage_settings() {
  local size=(--layers 12 --dim 768 --step-tokens 65536) long=32768 numbers=130 context=1024 first
  if ((gpu_mib < 70000)); then size=(--layers 2 --dim 256 --step-tokens 32768); fi
  if $is_emulated; then size=(--layers 1 --dim 8 --heads 1 --hidden 8 --step-tokens 128) long=128 numbers=3 context=64; fi
  for ((first = 1000; first < 1400; ++first)); do
    printf '{"text": "%s"}\n' "$(seq -s ' ' $first $((first + 1 + first % numbers)))" >>"$scratch/documents.jsonl"
    printf '{"prompt": "%d", "completion": "%s"}\n' $first "$(seq -s ' ' $first $((first + first % numbers)))" >>"$scratch/prompts.jsonl"
  done
  local common=(--device cuda --dtype "$dtype" --steps 6 --optimizer sgd --lr 1e-4 --batch auto --keep last --eval-tokens 64)
  local plain=("${common[@]}" "${size[@]}" --ffn swiglu --context "$context") text=(--data "$scratch/text.txt" --val-tokens 64)
  check plain setting plain "${text[@]}"
  check window setting window "${text[@]}" --window $((context / 4))
  check dropout setting dropout "${text[@]}" --dropout 0.1
  check documents setting documents --data "$scratch/documents.jsonl" --val-tokens 64 --mask-documents
  check prompts setting prompts --data "$scratch/prompts.jsonl"
  check 'odd context' setting 'odd context' "${text[@]}" --context $((context - 24)) --step-tokens $((size[-1] * (context - 24) / context))
  check 'long context' setting 'long context' "${text[@]}" --context "$long"
  check routed setting routed "${text[@]}" --ffn dsmfn:active=2:width=full
}

# Each must succeed, and print its result as JSON.
run_program() {
  local output
  output=$(cd "$runs" && "$@" --device cuda --json) || return
  echo "$output"
  [[ $output = '{"'*'}' ]]
}

stage_programs() {
  local shape=(--data "$scratch/text.txt" --layers 1 --dim 16 --context 16 --batch 2 --steps 4 --val-tokens 32)
  check train_gpt run_program train_gpt "${shape[@]}" --sample-tokens 0 --out base
  check_in_background generate run_program generate base --prompt 1 --tokens 24
  check_in_background LoRA run_program train_gpt --init base --lora 2 "${shape[@]}" --sample-tokens 4 --out tuned
  check_in_background gradcheck run_program gradcheck --layers 1 --dim 16 --context 4 --small 4 --samples 2 --diagnose-tokens 4
  check_in_background inspect run_program inspect base --prompt 123 --versus 124 --out page.html
  check_in_background compare_ffn run_program compare_ffn "${shape[@]}" --variants swiglu,dsmfn --seeds 2 --search none --out compared
}

torch_step() {
  export LD_LIBRARY_PATH=$user_library_path # PyTorch finds its own libraries.
  if ! "$python" -c 'import torch; raise SystemExit(not torch.cuda.is_available())'; then
    skip "$python has no PyTorch that sees a GPU"
    return
  fi
  timed torch.compile "$python" -B "$bundle/torch_step.py" "$gpt2" --device cuda --dtype "$dtype" --compile --seconds 2
}

stage_torch() {
  choose_workloads
  check torch.compile torch_step
  compare_speeds GPT-2 torch.compile
  compare_speeds "GPT-2 with cuDNN's fastest" torch.compile
}

torch_cpu_step() {
  export LD_LIBRARY_PATH=$user_library_path
  "$python" -c 'import torch' 2>/dev/null || skip "$python has no PyTorch" || return
  timed "$1" "$python" -B "$bundle/torch_step.py" "${@:2}"
}

stage_cpu() {
  local workload=small-swiglu seconds=1 program=bench cores type threads
  if [[ -e $GRADUS_APPS/bench-avx512 && $(</proc/cpuinfo) = *avx512_bf16* ]]; then program=bench-avx512; fi
  if [[ $(</proc/cpuinfo) = *amx_bf16* ]]; then report 'the CPU has AMX'; fi
  cores=$(nproc)
  if $is_emulated; then workload=tiny seconds=0; fi
  for type in f32 bf16; do
    for threads in $(printf '%s\n' 1 $((cores < 4 ? cores : 4)) "$cores" | uniq); do
      [[ $type = f32 || $threads = "$cores" ]] || continue
      check "$type on $threads cores" timed "$type on $threads cores" \
        $program $workload --device cpu --dtype $type --threads "$threads" --seconds $seconds --json
    done
    check "PyTorch in $type" torch_cpu_step "PyTorch in $type" $workload --dtype $type --threads "$cores" --seconds $seconds
    compare_speeds "$type on $cores cores" "PyTorch in $type"
  done
  compare_speeds "f32 on $cores cores" 'f32 on 1 cores'
}

# Prints why compute-sanitizer cannot run here, if it cannot. Some virtual machines hide what it needs.
sanitizer_obstacle() {
  command -v compute-sanitizer >/dev/null || { echo 'there is no compute-sanitizer' && return; }
  local output
  output=$(compute-sanitizer gpu_tests --test-case='TF32*' 2>&1)
  [[ $output != *'Device not supported'* ]] || echo 'compute-sanitizer does not support this device'
}

# Only our kernels are instrumented. cuBLAS makes API calls that fail on purpose, so those are not reported.
stage_sanitizer() {
  PATH=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin
  local obstacle options=(--error-exitcode 1 --report-api-errors no --print-limit 10) filter=--kernel-name
  obstacle=$(sanitizer_obstacle)
  if [ -n "$obstacle" ]; then
    check compute-sanitizer skip "$obstacle"
    return
  fi
  [[ $(compute-sanitizer --help) = *"  $filter "* ]] || filter=--kernel-regex # Its name in early releases of CUDA 12
  options+=("$filter" kns=gradus)
  wrapper=(compute-sanitizer --tool memcheck "${options[@]}")
  check_in_background 'memcheck: training' train memcheck "${tiny[@]}" --device cuda --dtype "$dtype" --no-graph
  label='memcheck: ' check_test_cases --source-file='*/device/*' --test-case='every op in bf16*,strided*'
  wrapper=(compute-sanitizer --tool racecheck "${options[@]}")
  label='racecheck: ' check_test_cases --source-file='*/device/*' --test-case='rows that are wide*'
    check_in_background 'racecheck: training in f32' train racecheck-f32 "${tiny[@]}" --device cuda --dtype f32 --no-graph
  [ "$dtype" = f32 ] || check_in_background 'racecheck: training in bf16' racecheck_bf16
}

# If the tool also fails on a program that only calls cuBLAS, its failure says nothing about our kernels.
racecheck_bf16() {
  train racecheck-bf16 "${tiny[@]}" --device cuda --dtype bf16 --no-graph && return
  if gpu_tests --test-case='cuBLAS alone' && ! "${wrapper[@]}" gpu_tests --test-case='cuBLAS alone'; then
    skip 'racecheck fails on cuBLAS alone too'
  else
    fail 'racecheck passes cuBLAS alone, so the suspect is one of our kernels'
  fi
}
