#!/bin/bash
# Every figure that needs a GPU, most wanted first. Each step's result is saved as it comes, a step
# that fails or hangs does not stop the rest, and the same command runs only what is still missing.
#
#   pip install ".[cuda,peers]" edgeval
#   benchmarks/gpu.sh quick DATA OUT       a few minutes: the main timings, beside eager PyTorch
#   benchmarks/gpu.sh full DATA OUT        also torch.compile, compiler flags and the paper's tables
#   benchmarks/gpu.sh rehearsal DATA OUT   all of `full` at tiny sizes, which needs no GPU
set -uo pipefail
usage="usage: $0 quick|full|rehearsal DATA OUT; docs/performance.md has the layout of DATA"
mode=${1:-}
[[ $# = 3 && $mode =~ ^(quick|full|rehearsal)$ && -d $2/bsds_ownership ]] || { echo "$usage" >&2; exit 2; }
mkdir -p "$3/$mode" || exit
data=$(realpath "$2") out=$(realpath "$3/$mode")
cd "$(dirname "$0")/.." || exit
# JAX would otherwise reserve most of a GPU's memory, and leave the peers none.
export DOOB_GPU_BENCHMARK=$mode XLA_PYTHON_CLIENT_PREALLOCATE=false
python -m benchmarks.gpu check --data "$data" > "$out/hardware.md" || exit

failed=()
step() {  # NAME SECONDS COMMAND...; 0 seconds is no limit
  local name=$1 seconds=$2
  shift 2
  if [ ! -e "$out/$name.md" ]; then
    if timeout --foreground "$seconds" "$@" > "$out/$name.partial" 2> "$out/$name.log"; then
      mv "$out/$name.partial" "$out/$name.md"
    else
      failed+=("$name")
      tail -n 20 "$out/$name.log" >&2
      return
    fi
  fi
  printf '\n## %s\n\n' "$name" && cat "$out/$name.md"
}

limit=$([ "$mode" = quick ] && echo 180 || echo 1800)
measure=(python -m benchmarks.gpu --data "$data")
step update "$limit" "${measure[@]}" update
step forward "$limit" "${measure[@]}" forward
step matcher "$limit" "${measure[@]}" matcher
step forward-folded "$limit" env DOOB_FOLD=1 "${measure[@]}" forward --alone
if [ "$mode" != quick ]; then
  step update-folded "$limit" env DOOB_FOLD=1 "${measure[@]}" update --alone
  flags="${XLA_FLAGS:-} --xla_gpu_enable_triton_gemm=false"
  step update-without-triton "$limit" env XLA_FLAGS="$flags" "${measure[@]}" update --alone
  step input "$limit" "${measure[@]}" input
  step tables 0 "${measure[@]}" tables --out "$out/runs"
fi
[ ${#failed[@]} = 0 ] || { echo "These steps failed, and have logs in $out: ${failed[*]}" >&2; exit 1; }
