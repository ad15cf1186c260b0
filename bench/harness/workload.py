"""A workload as `dagmill_export` writes it: the network, its rows and the reference's outputs."""

import gzip
import json
import subprocess
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from harness.graph import ACTIVATIONS, Floats, Genome, Graph, merge_genomes


def standard_specs(programs: Path) -> list[str]:
    return subprocess.check_output([programs / "dagmill_export"], text=True).split()


def label(spec: str) -> str:
    """The spec without the path of a file."""
    return spec.partition(":file=")[0]


class Workload:
    def __init__(self, spec: str, programs: Path, folder: Path) -> None:
        subprocess.run([programs / "dagmill_export", spec, folder], check=True)
        self.spec = spec
        self.kind = spec.partition(":")[0]
        self.folder = folder
        self.model_file = folder / "model.dagmill"
        self.checkpoint_file = folder / "checkpoint.safetensors"
        given_file = spec.partition("file=")[2].partition(",")[0]
        self.population_file = Path(given_file) if given_file else folder / "population.jsonl"

        sizes: dict[str, int] = json.loads((folder / "sizes.json").read_text())
        self.members, self.edges, self.heads = sizes["members"], sizes["edges"], sizes["heads"]
        self.inputs, self.outputs = sizes["inputs"], sizes["outputs"]
        self.cpu_rows, self.gpu_rows = sizes["cpu_rows"], sizes["gpu_rows"]
        self._pattern = self._array("pattern.float32").reshape(-1, self.inputs)
        self._expected = self._array("expected.float64").reshape(self.members, -1, self.outputs)

    def _array(self, name: str) -> NDArray[Any]:
        return np.fromfile(self.folder / name, name.partition(".")[2])

    @property
    def has_members(self) -> bool:
        return self.kind in ("population", "checkpoints")

    @cached_property
    def graph(self) -> Graph | None:
        if self.kind == "population":
            return merge_genomes(self.genomes)
        if not (self.folder / "offsets.int32").exists():
            return None
        names = (self.folder / "activations.txt").read_text().splitlines()
        activations = np.array([ACTIVATIONS.index(name) for name in names])
        bias = self._array("biases.float32")
        matrix = sparse.csr_array(
            tuple(map(self._array, ("weights.float32", "sources.int32", "offsets.int32"))),
            shape=(len(bias), self.inputs + len(bias)),
        )
        functions, outputs = self._array("functions.int32"), self._array("outputs.int32")
        return Graph(self.inputs, matrix, bias, activations[functions], outputs)

    @cached_property
    def genomes(self) -> list[Genome]:
        data = self.population_file.read_bytes()
        lines = gzip.decompress(data) if self.population_file.suffix == ".gz" else data
        return [json.loads(line) for line in lines.splitlines()]

    @cached_property
    def thetas(self) -> Floats:
        return self._array("checkpoints.float32").reshape(self.members, -1)

    def rows(self, count: int) -> Floats:
        """[count, inputs], or [members, count, inputs] where each member has its own."""
        rows: Floats = self._pattern[np.arange(count) % len(self._pattern)]
        return np.tile(rows, (self.members, 1, 1)) if self.kind == "checkpoints" else rows

    def output_shape(self, rows: int) -> tuple[int, ...]:
        return (self.members, rows, self.outputs) if self.has_members else (rows, self.outputs)

    def check(self, got: Any, rows: int, tolerance: float = 1e-4) -> None:
        """Judges an array or a tensor on the first and the last repeat of the pattern."""
        if tuple(got.shape) != self.output_shape(rows):
            raise ValueError(f"wrong result: its shape is {tuple(got.shape)}")
        for start in (0, (rows - 1) // len(self._pattern) * len(self._pattern)):
            want = self._expected[:, : rows - start]
            part = got[..., start : start + want.shape[1], :]
            values = np.asarray(part.cpu() if hasattr(part, "cpu") else part)
            error = np.max(np.abs(values - want) / np.maximum(1, np.abs(want)))
            if not error <= tolerance:
                raise ValueError(f"wrong result: an error of {error:.1e} from row {start} on")
