"""Runs dagmill beside its peers. `compare.py` and `gpu_check.py` are the commands."""
