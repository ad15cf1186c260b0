"""Races dagmill against the runtimes that read the same ONNX file."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

import dagmill
from harness.graph import Floats
from harness.real_networks import RealNetwork
from harness.runtimes import Feed, Runtime, import_runtime, open_session
from harness.timing import Effort, Entry, explain, race, standings, tune, wait_until_idle

_TOLERANCE = 1e-4  # Of the largest output.
_LARGE_BATCH_EDGES = 2e11


def _as_rows(chunks: Sequence[Sequence[Any]]) -> Floats:
    rows: Floats = np.block([[y.reshape(len(y), -1) for y in outputs] for outputs in chunks])
    return rows


class NetworkContest:
    """`spec` names one of the real networks, or an ONNX file whose first axes count rows."""

    def __init__(self, spec: str, folder: Path, threads: int, names: Sequence[str]) -> None:
        self._folder, self._threads = folder, threads
        self.name, self._file, rows = Path(spec).name, Path(spec), 0
        if not spec.endswith(".onnx"):
            network = RealNetwork(spec)
            self._file, rows = folder / "network.onnx", network.rows
            network.save(self._file)
        architecture = dagmill.load(self._file, device="cpu").architecture
        self._shapes = architecture.input_tensors
        fitting = min(max(int(_LARGE_BATCH_EDGES / (architecture.edge_count + 1)), 32), 1024)
        self.large_batch: int = rows or 1 << fitting.bit_length() - 1

        self._judge = open_session(onnxruntime, self._file, threads)
        self._runtimes: dict[str, Runtime] = {}
        self._failures: dict[str, str] = {}
        for name in names:
            try:
                self._runtimes[name] = import_runtime(name)(self._file, threads)
            except Exception as error:
                self._failures[name] = explain(error)

    def _feed(self, rows: int) -> Feed:
        """Numbers are uniform in [-1, 1), and integers are 0 or 1."""
        random = np.random.default_rng(0)
        feed = {}
        for port in self._judge.get_inputs():
            kind = port.type.removeprefix("tensor(").removesuffix(")")
            kind = "float32" if kind == "float" else kind
            x = random.uniform(-1, 1, (rows, *self._shapes[port.name]))
            feed[port.name] = (x if np.dtype(kind).kind == "f" else x > 0).astype(kind)
        return feed

    def loading(self) -> dict[str, Any]:
        """Each runtime in a new process, from the file to the outputs of one row."""
        row = self._folder / "row.npz"
        np.savez(row, allow_pickle=False, **self._feed(1))
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        records = {}
        for name in self._runtimes:
            wait_until_idle()
            words = (sys.executable, "-m", "harness.runtimes", name, self._file, self._threads, row)
            output = subprocess.check_output(list(map(str, words)), env=environment, text=True)
            records[name] = dict(zip(("seconds", "bytes"), map(float, output.split()), strict=True))
        return {"spec": self.name, "file_bytes": self._file.stat().st_size, "contenders": records}

    def run(self, rows: int, effort: Effort) -> dict[str, Any]:
        feed = self._feed(rows)
        each = ({name: x[row : row + 1] for name, x in feed.items()} for row in range(rows))
        want = _as_rows([self._judge.run(None, row) for row in each])

        def check(chunks: Any) -> None:
            wait_until_idle()  # The setting is timed next.
            got = _as_rows(chunks)
            if got.shape != want.shape:
                raise ValueError(f"wrong result: its shape is {got.shape}")
            if not (error := np.abs(got - want).max() / np.abs(want).max()) <= _TOLERANCE:
                raise ValueError(f"wrong result: an error of {error:.1e} of the largest output")

        entries = [Entry(name, problems={"set-up": why}) for name, why in self._failures.items()]
        entries += [tune(name, them(feed), check, effort) for name, them in self._runtimes.items()]
        race(entries, effort)
        return {"spec": self.name, "rows": rows, **standings(entries, rows)}
