"""Timings beside peers. Run them all with `python -m benchmarks --data DIR`."""

import os

# PyTorch reads this as it loads. It gives the peer the huge pages that our kernels ask for.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
