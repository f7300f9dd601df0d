#!/bin/bash
# Every figure that needs a GPU: timings beside PyTorch and edgeval, then the paper's BSDS tables.
# The progress bars of the second part show input_wait, the share of time spent waiting for data.
#
#   pip install ".[cuda,peers]" edgeval && benchmarks/gpu.sh DATA
set -euo pipefail
data=$(realpath "${1:?give the data folder; docs/performance.md has its layout}")
cd "$(dirname "$0")/.."

python -c 'import jax; print(jax.devices("gpu"))'
python -m benchmarks --data "$data" --only training prediction evaluation
doob reproduce bsds --source "$data/bsds_ownership"
