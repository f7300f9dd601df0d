"""Timings beside peers. Run them all with `python -m benchmarks --data DIR`."""
