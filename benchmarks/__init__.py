"""Measurements beside peers, taken in one run. `python -m benchmarks` lists them."""
