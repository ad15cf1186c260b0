#!/usr/bin/env python3
"""Runs dagmill beside every CPU peer, checks the results, and writes a table, JSON and a chart."""

import argparse
import ctypes
import os
import sys
import tempfile
import warnings
from pathlib import Path

PARTS = ("workloads", "small", "density", "batch", "challenge", "networks", "budgets")
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def prepare_process(build: Path, stock_mkl: bool) -> None:
    """The peers' best settings. They are read once, so this comes before any peer is imported."""
    sys.path.insert(0, str(build / "python"))
    if not stock_mkl:
        ctypes.CDLL(build / "bench" / "libmkl_any_vendor.so", ctypes.RTLD_GLOBAL)
    # Temporary tensors are then reused, and not mapped and zeroed again in every call.
    for threshold, size in ((_M_TRIM_THRESHOLD, 1 << 30), (_M_MMAP_THRESHOLD, 1 << 25)):
        ctypes.CDLL(None).mallopt(threshold, size)
    defaults = {"KMP_BLOCKTIME": "10", "MKL_THREADING_LAYER": "GNU", "JAX_PLATFORMS": "cpu"}
    for name, value in defaults.items():
        os.environ.setdefault(name, value)
    warnings.simplefilter("ignore")


def main() -> int:
    root = Path(__file__).resolve().parent.parent
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("workloads", nargs="*", help="such as radix, vgg16:width=8 or my.onnx; by default, all")
    add("--parts", type=lambda text: text.split(","), help=f"of {','.join(PARTS)}")
    add("--peers", default="", help="a regular expression for the peers to run")
    add("--budgets", default="", help="a regular expression for the groups of budgets")
    add("--population", type=Path, help="neat-python exports as JSON Lines; by default, generated")
    add("--quick", action="store_true", help="small sizes and short runs, to see that all works")
    add("--stock-mkl", action="store_true", help="let MKL choose its kernels by the vendor")
    add("--build", type=Path, default=root / "build")
    add("--out", type=Path, help="by default, BUILD/results")
    options = parser.parse_args()
    options.build = options.build.resolve()
    options.out = options.out or options.build / "results"
    if unknown := set(options.parts or ()) - set(PARTS):
        parser.error(f"there is no part called {unknown.pop()}")
    if not (options.build / "bench" / "dagmill_suite").exists():
        parser.error(f"{options.build} has no benchmarks; bench/README.md says how to build them")

    prepare_process(options.build, options.stock_mkl)
    from harness.comparison import Comparison
    from harness.real_networks import is_network

    options.networks = [spec for spec in options.workloads if is_network(spec)]
    options.workloads = [spec for spec in options.workloads if not is_network(spec)]
    implied = [*PARTS[:2]] * bool(options.workloads) + ["networks"] * bool(options.networks)
    options.parts = options.parts or implied or PARTS

    with tempfile.TemporaryDirectory() as scratch:
        comparison = Comparison(options, Path(scratch))
        # Small batches run with their workloads, whose peers are then set up only once.
        for part in dict.fromkeys("workloads" if p == "small" else p for p in options.parts):
            comparison.run(part)
    print(f"\n{(options.out / 'cpu.md').read_text()}\nWritten to {options.out}")
    return int(comparison.failed)


if __name__ == "__main__":
    sys.exit(main())
