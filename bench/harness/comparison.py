"""The parts of the CPU comparison. The workloads' peers are imported only by the parts that need
them, so the real networks run without them."""

from __future__ import annotations

import dataclasses
import json
import platform
import re
import shlex
import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.metadata import distributions
from pathlib import Path
from typing import TYPE_CHECKING, Any

import dagmill
from harness import report
from harness.bench import Bench
from harness.native import run_suite
from harness.network_contest import NetworkContest
from harness.real_networks import standard_networks
from harness.runtimes import RUNTIMES
from harness.timing import Effort, explain, wait_until_idle
from harness.workload import Workload, label, standard_specs

if TYPE_CHECKING:
    from harness.contest import Contest

_LIBRARIES = ("torch", "onnxruntime", "openvino", "jax", "numba", "neat-python", "python-graphblas")
_DENSITIES = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 0.6, 1)
_BATCHES = (1, 8, 64, 512, 4096, 32768, 262144, 1048576)
_MOST_INPUT_VALUES = 1 << 27


class Comparison:
    def __init__(self, options: Namespace, scratch: Path) -> None:
        self._options, self._scratch = options, scratch
        self._programs: Path = options.build / "bench"
        self._threads = dagmill.available_threads()
        self._population = "population" + (
            f":file={options.population}" if options.population else ""
        )
        self._quick: bool = options.quick
        self._effort = Effort(0.01, 2, 0.3) if self._quick else Effort()
        self._light_effort = Effort(0.004, 2, 0.1) if self._quick else Effort(0.02, 5, 0.8)
        self.failed = False
        self.figures: dict[str, Any] = {"machine": self._machine(), "peaks": {}, "problems": []}

    def _chosen(self, names: Iterable[str]) -> list[str]:
        pattern = re.compile(self._options.peers, re.IGNORECASE)
        return [name for name in names if name == "dagmill" or pattern.search(name)]

    def _measure_peaks(self) -> None:
        """A peak is the best that has been seen."""
        wait_until_idle()
        peaks = self.figures["peaks"]
        for name, run in run_suite(self._programs, ["tiny"], "^peak/", self._scratch).items():
            instruction_set = name.removeprefix("peak/")
            peaks[instruction_set] = max(peaks.get(instruction_set, 0), run["edges"])

    def _machine(self) -> dict[str, str]:
        model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
        name = model[1] if model else platform.machine()
        versions = {package.name.replace("_", "-"): package.version for package in distributions()}
        return {
            "Processor": f"{name}, {self._threads} threads, {dagmill.instruction_sets()[0]}",
            "Command": f"`{shlex.join(['bench/compare.py', *sys.argv[1:]])}`",
            "Peers": ", ".join(
                f"{peer} {versions[peer]}" for peer in _LIBRARIES if peer in versions
            ),
        }

    def _open(self, spec: str) -> Workload:
        spec = self._population if spec == "population" else spec
        return Workload(spec, self._programs, Path(tempfile.mkdtemp(dir=self._scratch)))

    def _contest(self, spec: str, names: Iterable[str] = ()) -> Contest:
        from harness.contest import CONTENDERS, Contest
        from harness.peers.tiled import mkl_code_path

        self.figures["machine"]["MKL's kernels"] = mkl_code_path()
        return Contest(self._open(spec), self._threads, self._chosen(names or CONTENDERS))

    def _rows(self, workload: Workload) -> int:
        is_scaled = self._quick and workload.kind != "checkpoints"
        return max(1, workload.cpu_rows // 8) if is_scaled else workload.cpu_rows

    @contextmanager
    def _guarded(self, what: str) -> Iterator[None]:
        """One failure loses none of the other figures."""
        try:
            yield
        except Exception as error:
            self._note(f"{label(what)}: {explain(error)}")
            self.failed = True

    def _note(self, problem: str) -> None:
        print(problem, flush=True)
        self.figures["problems"].append(problem)

    def _race(
        self, part: str, contest: Contest | NetworkContest, rows: int, effort: Effort
    ) -> dict[str, Any]:
        result = contest.run(rows, effort)
        self.figures.setdefault(part, []).append(result)
        where = f"{result['spec']}, {rows} rows"
        print(f"{where}: {', '.join(report.summary(result))}", flush=True)
        for name, record in result["contenders"].items():
            for setting, problem in list(record["problems"].items())[:1]:
                self._note(f"{where}: {name} ({setting}): {problem}")
                self.failed |= name.startswith("dagmill")
        return result

    def workloads(self) -> None:
        for spec in self._options.workloads or standard_specs(self._programs):
            with self._guarded(spec):
                contest = self._contest(spec)
                self._race("workloads", contest, self._rows(contest.workload), self._effort)
                if "small" in self._options.parts and contest.workload.kind != "checkpoints":
                    for rows in (1, 64) if contest.workload.has_members else (1, 64, 1024):
                        self._race("small", contest, rows, self._light_effort)

    def density(self) -> None:
        for density in _DENSITIES[:: 3 if self._quick else 1]:
            spec = f"dense:widths=1024x1024x1024x1024,density={density}"
            with self._guarded(spec):
                contest = self._contest(spec)
                rows = 256 if self._quick else 2048
                self._race("density", contest, rows, self._light_effort)["density"] = density

    def batch(self) -> None:
        for spec in self._options.workloads or ("tiny", "dense", "irregular", "pruned98"):
            with self._guarded(spec):
                contest = self._contest(spec)
                for rows in _BATCHES[:6:2] if self._quick else _BATCHES:
                    if rows * contest.workload.inputs <= _MOST_INPUT_VALUES:
                        self._race("batch", contest, rows, self._light_effort)

    def challenge(self) -> None:
        from harness.contest import load

        for width in (1024,) if self._quick else (1024, 4096):
            spec = f"challenge:width={width},layers=120" + (",rows=4000" if self._quick else "")
            with self._guarded(spec):
                contest = self._contest(spec, ("dagmill", "GraphBLAS"))
                workload = contest.workload
                result = self._race("challenge", contest, self._rows(workload), self._effort)
                kept = load(workload, self._threads).inspect()["edges_kept"]
                result["evaluated"] = (
                    result["contenders"]["dagmill"]["rate"] * kept / workload.edges
                )

    def networks(self) -> None:
        # Setting a peer up may mean compiling, which must not use up its time to try settings.
        effort = self._effort if self._quick else Effort(0.2, 5, 20)
        for spec in self._options.networks or standard_networks(self._quick):
            with self._guarded(spec), tempfile.TemporaryDirectory(dir=self._scratch) as folder:
                contest = NetworkContest(spec, Path(folder), self._threads, self._chosen(RUNTIMES))
                for rows in sorted({1, 16, 32 if self._quick else contest.large_batch}):
                    self._race("networks", contest, rows, effort)
                self.figures.setdefault("network_loading", []).append(contest.loading())

    def budgets(self) -> None:
        from harness import budgets, gradients

        bench = Bench(
            self._options.build,
            self._scratch,
            self._threads,
            self._effort,
            self._open,
            self._population,
            self._quick,
        )
        for part in (*budgets.GROUPS, *gradients.GROUPS):
            if re.search(self._options.budgets, part.__name__):
                with self._guarded(part.__name__):
                    for figure in part(bench):
                        self.figures.setdefault("budgets", []).append(dataclasses.asdict(figure))

    def run(self, part: str) -> None:
        """Writes all that has been measured so far."""
        start = time.monotonic()
        self._measure_peaks()
        getattr(self, part)()
        self._measure_peaks()
        print(f"{part}: {time.monotonic() - start:.0f} s", flush=True)
        out: Path = self._options.out
        out.mkdir(parents=True, exist_ok=True)
        (out / "cpu.json").write_text(json.dumps(self.figures, indent=1))
        (out / "cpu.md").write_text(report.to_markdown(self.figures))
        with self._guarded("the chart"):
            report.draw(self.figures, out / "cpu")
