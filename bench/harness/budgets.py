"""The rest of the path, through C++, the command line and Python, against its budgets."""

import re
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import io as scipy_io

import dagmill
from harness.contest import Contest, load
from harness.native import run_suite
from harness.peers import networks, specialists, tensors
from harness.timing import Effort, Run, sample, wait_until_idle
from harness.workload import Workload

# A child's peak memory starts at its parent's, so a bare interpreter starts the command.
_LAUNCHER = """
import os, sys, time
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], {}, file_actions=quiet), 0)
print(time.perf_counter() - start, usage.ru_maxrss * 1024)
sys.exit(status != 0)
"""
# The time or the memory for each edge, at ten times the size, that still counts as linear.
_LINEAR = 1.5


@dataclass
class Figure:
    what: str
    through: str
    value: float
    unit: str
    at_most: float | None = None
    at_least: float | None = None


@dataclass
class Budgets:
    build: Path
    scratch: Path
    threads: int
    effort: Effort
    open_workload: Callable[[str], Workload]
    population: str
    quick: bool

    def parts(self) -> list[Callable[[], Iterator[Figure]]]:
        return [
            self.compiling,
            self.loading,
            self.swapping,
            self.one_row,
            self.evolving,
            self.row_files,
            self.float64,
        ]

    def _python(self, run: Run) -> float:
        wait_until_idle()
        times = [sample(run, self.effort.sample_seconds) for _ in range(min(3, self.effort.rounds))]
        return statistics.median(times)

    def _native(self, argument: object, benchmark: str) -> dict[str, Any]:
        wait_until_idle()
        repetitions = min(3, self.effort.rounds)
        pattern = f"/{benchmark}/real_time"
        [figures] = run_suite(
            self.build / "bench", [argument], pattern, self.scratch, repetitions=repetitions
        ).values()
        if "error" in figures:
            raise RuntimeError(figures["error"])
        return figures

    def _command(self, *words: object) -> tuple[float, float]:
        """Its seconds, and its peak bytes."""
        wait_until_idle()
        command = [sys.executable, "-IS", "-c", _LAUNCHER, self.build / "dagmill", *words]
        runs = []
        for _ in range(min(3, self.effort.rounds)):
            done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
            if done.returncode:
                raise RuntimeError(done.stderr)
            runs.append([float(word) for word in done.stdout.split()])
        seconds, peak = np.median(runs, axis=0)
        return seconds, peak

    def _run(self, workload: Workload, *words: object) -> tuple[float, float]:
        model = (workload.model_file, "--checkpoint", workload.checkpoint_file)
        return self._command("run", *model, "--device", "cpu", *words)

    def compiling(self) -> Iterator[Figure]:
        growing = {
            "scattered": ["scattered", "scattered:layers=240", "scattered:layers=3052"],
            "irregular": ["irregular", "irregular:nodes=20000,edges=200000"],
        }
        others = {kind: [kind] for kind in ("radix", "wide", "pruned90", "conv", "encoder")}
        for kind, specs in (growing | others).items():
            rates = []
            for spec in specs[: 2 if self.quick else None]:
                rates.append(self._native(spec, "compile")["edges"])
                yield Figure(f"Compile {spec}", "C++", rates[-1], "edges/s", at_least=5e6)
            if len(rates) > 1:
                what = f"Compile {kind}: time an edge, largest over smallest"
                yield Figure(what, "C++", rates[0] / rates[-1], "x", _LINEAR)
        workload = self.open_workload("scattered")
        rate = workload.edges / self._python(load(workload, self.threads).to)
        yield Figure("Compile scattered", "Python", rate, "edges/s", at_least=5e6)

    def _model_files(self, scale: int) -> Iterator[tuple[str, Path, int]]:
        """Each format, a file of it, and that file's edges."""
        folder = self.scratch / f"formats{scale}"
        folder.mkdir()
        layers = 4 if self.quick else 24
        workload = self.open_workload(f"scattered:layers={layers * scale}")
        model = load(workload, self.threads)
        for name, file in (("binary", "model.dagmill"), ("JSON", "model.json")):
            model.save(folder / file, folder / f"{file}.safetensors")
            yield name, folder / file, workload.edges

        assert workload.graph
        for suffix in ("mtx", "tsv"):
            (folder / suffix).mkdir()
            for number, layer in enumerate(workload.graph.layers, 1):
                file_path, matrix = folder / suffix / f"w-l{number}.{suffix}", layer.matrix.T
                scipy_io.mmwrite(file_path.with_suffix(".mtx"), matrix)
                if suffix == "tsv":
                    text = file_path.with_suffix(".mtx").replace(file_path).read_text()
                    entries = re.sub(r"\A(%.*\n)*.*\n", "", text)
                    file_path.write_text(entries.replace(" ", "\t"))
            yield f"{suffix} layers", folder / suffix, workload.edges

        workload = self.open_workload("dense:widths=" + "x".join(["512"] * (1 + 2 * scale)))
        (folder / "model.onnx").write_bytes(tensors.to_onnx(networks.module(workload), 512))
        yield "ONNX", folder / "model.onnx", workload.edges

        workload = self.open_workload(f"population:members={150 * scale}")
        yield "population", workload.population_file, workload.edges

        nodes = round(300 * scale**0.5)
        weights = np.triu(np.random.default_rng(0).uniform(0.001, 0.002, (nodes, nodes + 1)), 1)
        weights[:, :9], weights[:, -1] = 0, 9  # A constant and eight inputs, then ReLU nodes.
        np.savetxt(folder / "wann.out", weights, "%.4g", ",")
        yield "WANN", folder / "wann.out", int(np.count_nonzero(weights[:, :-1]))

    def loading(self) -> Iterator[Figure]:
        first_rates: dict[str, float] = {}
        for scale in (1, 10):
            for name, path, edges in self._model_files(scale):
                what = f"{name}, {edges:,} edges"
                options: dict[str, Any] = {"inputs": 8, "outputs": 4} if name == "WANN" else {}
                if not options:
                    yield Figure(f"Load {what}", "C++", self._native(path, "load")["seconds"], "s")
                if (checkpoint := Path(f"{path}.safetensors")).exists():
                    options["checkpoint"] = checkpoint
                seconds = self._python(partial(dagmill.load, path, **options))
                yield Figure(f"Load and compile {what}", "Python", seconds, "s")
                flags = [f"--{flag}={value}" for flag, value in options.items()]
                command_seconds, peak = self._command("inspect", path, *flags)
                yield Figure(f"Load and compile {what}", "command", command_seconds, "s")
                first_rates.setdefault(name, edges / seconds)
                if scale > 1:
                    growth = first_rates[name] * seconds / edges
                    what = f"{name}: time an edge at ten times the size"
                    yield Figure(what, "Python", growth, "x", _LINEAR)
                    has_budget = name == "binary" or name.endswith("layers")
                    what = f"{name}: peak memory of load and compile"
                    yield Figure(
                        what, "command", peak / edges, "B/edge", 40 if has_budget else None
                    )

    def swapping(self) -> Iterator[Figure]:
        for spec in ("tiny", "pruned90", "scattered", "scattered:layers=240"):
            what = f"Swap a checkpoint of {spec}"
            yield Figure(what, "C++", self._native(spec, "set_checkpoint")["seconds"], "s")
            model = load(self.open_workload(spec), self.threads)
            halved = model.theta / 2
            yield Figure(what, "Python", self._python(partial(model.set_checkpoint, halved)), "s")

    def one_row(self) -> Iterator[Figure]:
        native = self._native("tiny", "cpu/1")
        yield Figure("One row through tiny", "C++", native["seconds"], "s", 1e-6)
        yield Figure("One row through tiny: allocations", "C++", native["allocations"], "", 0)
        workload = self.open_workload("tiny")
        model, x = load(workload, self.threads), workload.rows(1)
        workload.check(model(x), 1)
        yield Figure("One row through tiny", "Python", self._python(lambda: model(x)), "s", 3e-6)
        contest = Contest(self.open_workload("pruned90"), self.threads, ["dagmill", "ONNX Runtime"])
        what = "One row through pruned90: speed over ONNX Runtime's"
        yield Figure(what, "Python", contest.run(1, self.effort)["ratio"], "x", at_least=1)

    def evolving(self) -> Iterator[Figure]:
        workload = self.open_workload(self.population)
        genomes, config = specialists.live_genomes(workload)
        what = f"Build a population from {len(genomes)} live genomes"
        population = dagmill.from_neat(genomes, config)
        yield Figure(
            what, "Python", self._python(lambda: dagmill.from_neat(genomes, config)), "s", 0.03
        )
        stock = self._python(lambda: specialists.neat_networks(genomes, config))
        yield Figure(what, "neat-python", stock, "s")

        what = "One step of it, a row for each genome"
        rows = np.tile(workload.rows(1).astype(np.float64), (len(genomes), 1, 1))
        out = population(rows)
        workload.check(out, 1)
        yield Figure(what, "Python", self._python(lambda: population(rows, out=out)), "s", 1e-4)
        yield Figure(what, "C++", self._native(self.population, "cpu_float64/1")["seconds"], "s")

        x = workload.rows(workload.cpu_rows)
        what = f"A whole generation on {len(x):,} rows, the build included"
        yield Figure(
            what, "Python", self._python(lambda: dagmill.from_neat(genomes, config)(x)), "s"
        )
        result = Contest(workload, 1, ["dagmill", "Numba"]).run(len(x), self.effort)
        what = "The population on one core: speed over Numba's"
        yield Figure(what, "Python", result["ratio"], "x", at_least=10)

    def row_files(self) -> Iterator[Figure]:
        workload = self.open_workload("dense")
        model = load(workload, self.threads)
        source, target = self.scratch / "x.npy", self.scratch / "y.npy"
        peaks = []
        for rows in (40_000, 400_000) if self.quick else (400_000, 4_000_000):
            np.save(source, workload.rows(rows))
            seconds, peak = self._run(workload, source, "-o", target)
            workload.check(np.load(target), rows)
            peaks.append(peak)
            floor = self._python(lambda: np.save(target, model(np.load(source))))
            what = f"run on {rows:,} rows of .npy: time over reading, the call and writing"
            yield Figure(what, "command", seconds / floor, "x", 1.3)
        yield Figure(
            "run: peak memory at ten times the rows", "command", peaks[1] / peaks[0], "x", _LINEAR
        )

        table = self.scratch / "x.csv"
        np.savetxt(table, workload.rows(1000), "%.8g", ",")
        thousand = table.read_bytes()
        for copies in (10, 100) if self.quick else (50, 500):
            table.write_bytes(thousand * copies)
            size = len(thousand) * copies
            what = f"{size / 1e6:.0f} MB of CSV on one core"
            for action in ("read", "write"):
                rate = self._native(table, action)["bytes"]
                yield Figure(f"{action.title()} {what}", "C++", rate, "B/s", at_least=2e8)
            result = self.scratch / "y.csv"
            seconds, _ = self._run(workload, table, "-o", result, "--threads", 1)
            rate = (size + result.stat().st_size) / seconds
            yield Figure(f"run on {what}, in and out", "command", rate, "B/s")

    def float64(self) -> Iterator[Figure]:
        for spec in ("scattered", "irregular", "dense"):
            what = f"{spec} in float64"
            yield Figure(what, "C++", self._native(spec, "cpu_float64/large")["edges"], "edges/s")
            workload = self.open_workload(spec)
            model = load(workload, self.threads, precision="float64")
            x = workload.rows(workload.cpu_rows).astype(np.float64)
            y = model(x)
            workload.check(y, len(x), 1e-11)
            work = workload.edges * len(x)
            yield Figure(what, "Python", work / self._python(partial(model, x, out=y)), "edges/s")
            source, target = self.scratch / "x.npy", self.scratch / "y.npy"
            np.save(source, x)
            seconds, _ = self._run(workload, source, "-o", target, "--precision", "float64")
            workload.check(np.load(target), len(x), 1e-11)
            yield Figure(f"{what}, with loading and files", "command", work / seconds, "edges/s")
