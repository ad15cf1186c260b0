"""Races dagmill's Python call against every CPU peer that can run a workload."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

import dagmill
from harness.graph import Floats
from harness.peers import specialists, tensors, tiled
from harness.peers.host import Contender, Peer, aligned, use_threads
from harness.timing import Effort, Entry, Run, explain, race, standings, tune
from harness.workload import Workload, label


def load(workload: Workload, threads: int, **options: Any) -> Any:
    options = {"device": "cpu", "precision": "float32", "threads": threads, **options}
    if workload.kind == "population":
        return dagmill.load(workload.population_file, **options)
    return dagmill.load(workload.model_file, workload.checkpoint_file, **options)


def _ours(workload: Workload, threads: int, instruction_set: str = "") -> Contender | None:
    if instruction_set and instruction_set not in dagmill.instruction_sets()[1:]:
        return None
    model = load(workload, threads, tuning=dagmill.Tuning(instruction_set=instruction_set))
    if workload.kind == "checkpoints":
        model = partial(model, checkpoints=aligned(workload.thetas))

    def prepare(x: Floats, y: Floats) -> Run:
        return lambda: model(x, out=y)

    return lambda x, y: [("defaults", partial(prepare, x, y))]


CONTENDERS: dict[str, Peer] = {
    "dagmill": _ours,
    "dagmill AVX2": partial(_ours, instruction_set="avx2"),
    "ONNX Runtime": tensors.onnx_runtime,
    "PyTorch": tensors.pytorch,
    "XLA": tensors.xla,
    "MKL CSR": tiled.mkl_sparse,
    "MKL blocks": tiled.mkl_blocks,
    "Numba": tiled.numba_loops,
    "neat-python": specialists.neat_python,
    "GraphBLAS": specialists.suite_sparse,
}


class Contest:
    """The contenders are set up once, for any number of batch sizes."""

    def __init__(self, workload: Workload, threads: int, names: Sequence[str]) -> None:
        use_threads(threads)
        self.workload = workload
        self._contenders: dict[str, Contender] = {}
        self._failures: dict[str, str] = {}
        for name in names:
            try:
                if contender := CONTENDERS[name](workload, threads):
                    self._contenders[name] = contender
            except Exception as error:
                self._failures[name] = explain(error)

    def run(self, rows: int, effort: Effort) -> dict[str, Any]:
        workload = self.workload
        x = aligned(workload.rows(rows))
        y = aligned(np.full(workload.output_shape(rows), np.nan, np.float32))
        work = {"peer": workload.edges * rows}

        def check(got: Any) -> None:
            work["peer"] = getattr(got, "edges_evaluated", work["peer"])
            try:
                workload.check(got, rows)
            finally:
                y.fill(np.nan)  # So that the next setting cannot pass on this one's result.

        entries = [Entry(name, problems={"set-up": why}) for name, why in self._failures.items()]
        entries += [
            tune(name, them(x, y), check, effort) for name, them in self._contenders.items()
        ]
        race(entries, effort)
        result = standings(entries, workload.edges * rows)
        fastest = result["fastest_peer"]
        return {
            "spec": label(workload.spec),
            "rows": rows,
            "edges": workload.edges,
            **result,
            "peer_evaluated": fastest and work["peer"] / result["contenders"][fastest]["seconds"],
        }
