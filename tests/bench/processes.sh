#!/bin/bash
# Two MPI processes of one thread against one, on the model of `bench small-dsmfn`: processes.sh TRAIN_GPT [FLAG...]
# The three take turns, so that drift cancels.
set -euo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
train=("$@" --layers 6 --dim 256 --hidden 768 --vocab 8192 --context 256 --batch 8 --optimizer adamw --threads 1 --device cpu
  --steps 1000 --stop-after 6 --val-tokens 2 --sample-tokens 0 --out "$work/run" --overwrite --json)
rate() { "$@" 2>"$work/log" | sed -E 's/.*"tokens_per_s":([0-9]+).*/\1/' || { cat "$work/log" >&2 && exit 1; }; }
two() { rate mpirun --allow-run-as-root --mca pml ob1 --mca btl "self,$1" --mca btl_tcp_if_include lo -n 2 "${train[@]}"; }

echo "Tokens/s of one process, and the ratios of two over shared memory and over TCP"
for _ in 1 2 3; do
  echo "$(two vader) $(rate "${train[@]}") $(two tcp)" | awk '{ printf "%d  %.2f  %.2f\n", $2, $1 / $2, $3 / $2 }'
done
