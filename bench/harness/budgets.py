"""The rest of the path, through C++, the command line and Python, against its budgets."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import io as scipy_io

import dagmill
from harness.bench import Bench, Figure
from harness.contest import Contest, load
from harness.peers import networks, specialists, tensors

# The time or the memory for each edge, at ten times the size, that still counts as linear.
_LINEAR = 1.5


def compiling(bench: Bench) -> Iterator[Figure]:
    growing = {
        "scattered": ["scattered", "scattered:layers=240", "scattered:layers=3052"],
        "irregular": ["irregular", "irregular:nodes=20000,edges=200000"],
    }
    others = {kind: [kind] for kind in ("radix", "wide", "pruned90", "conv", "encoder")}
    for kind, specs in (growing | others).items():
        rates = []
        for spec in specs[: 2 if bench.quick else None]:
            rates.append(bench.native(spec, "compile")["edges"])
            yield Figure(f"Compile {spec}", "C++", rates[-1], "edges/s", at_least=5e6)
        if len(rates) > 1:
            what = f"Compile {kind}: time an edge, largest over smallest"
            yield Figure(what, "C++", rates[0] / rates[-1], "x", _LINEAR)
    workload = bench.open_workload("scattered")
    rate = workload.edges / bench.python(load(workload, bench.threads).to)
    yield Figure("Compile scattered", "Python", rate, "edges/s", at_least=5e6)


def _model_files(bench: Bench, scale: int) -> Iterator[tuple[str, Path, int]]:
    """Each format, a file of it, and that file's edges."""
    folder = bench.scratch / f"formats{scale}"
    folder.mkdir()
    layers = 4 if bench.quick else 24
    workload = bench.open_workload(f"scattered:layers={layers * scale}")
    model = load(workload, bench.threads)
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

    workload = bench.open_workload("dense:widths=" + "x".join(["512"] * (1 + 2 * scale)))
    (folder / "model.onnx").write_bytes(tensors.to_onnx(networks.module(workload), 512))
    yield "ONNX", folder / "model.onnx", workload.edges

    workload = bench.open_workload(f"population:members={150 * scale}")
    yield "population", workload.population_file, workload.edges

    nodes = round(300 * scale**0.5)
    weights = np.triu(np.random.default_rng(0).uniform(0.001, 0.002, (nodes, nodes + 1)), 1)
    weights[:, :9], weights[:, -1] = 0, 9  # A constant and eight inputs, then ReLU nodes.
    np.savetxt(folder / "wann.out", weights, "%.4g", ",")
    yield "WANN", folder / "wann.out", int(np.count_nonzero(weights[:, :-1]))


def loading(bench: Bench) -> Iterator[Figure]:
    first_rates: dict[str, float] = {}
    for scale in (1, 10):
        for name, path, edges in _model_files(bench, scale):
            what = f"{name}, {edges:,} edges"
            options: dict[str, Any] = {"inputs": 8, "outputs": 4} if name == "WANN" else {}
            if not options:
                yield Figure(f"Load {what}", "C++", bench.native(path, "load")["seconds"], "s")
            if (checkpoint := Path(f"{path}.safetensors")).exists():
                options["checkpoint"] = checkpoint
            seconds = bench.python(partial(dagmill.load, path, **options))
            yield Figure(f"Load and compile {what}", "Python", seconds, "s")
            flags = [f"--{flag}={value}" for flag, value in options.items()]
            command_seconds, peak = bench.command("inspect", path, *flags)
            yield Figure(f"Load and compile {what}", "command", command_seconds, "s")
            first_rates.setdefault(name, edges / seconds)
            if scale > 1:
                growth = first_rates[name] * seconds / edges
                what = f"{name}: time an edge at ten times the size"
                yield Figure(what, "Python", growth, "x", _LINEAR)
                has_budget = name == "binary" or name.endswith("layers")
                what = f"{name}: peak memory of load and compile"
                yield Figure(what, "command", peak / edges, "B/edge", 40 if has_budget else None)


def swapping(bench: Bench) -> Iterator[Figure]:
    for spec in ("tiny", "pruned90", "scattered", "scattered:layers=240"):
        what = f"Swap a checkpoint of {spec}"
        yield Figure(what, "C++", bench.native(spec, "set_checkpoint")["seconds"], "s")
        model = load(bench.open_workload(spec), bench.threads)
        halved = model.theta / 2
        yield Figure(what, "Python", bench.python(partial(model.set_checkpoint, halved)), "s")


def one_row(bench: Bench) -> Iterator[Figure]:
    native = bench.native("tiny", "cpu/1")
    yield Figure("One row through tiny", "C++", native["seconds"], "s", 1e-6)
    yield Figure("One row through tiny: allocations", "C++", native["allocations"], "", 0)
    workload = bench.open_workload("tiny")
    model, x = load(workload, bench.threads), workload.rows(1)
    workload.check(model(x), 1)
    yield Figure("One row through tiny", "Python", bench.python(lambda: model(x)), "s", 3e-6)
    contest = Contest(bench.open_workload("pruned90"), bench.threads, ["dagmill", "ONNX Runtime"])
    what = "One row through pruned90: speed over ONNX Runtime's"
    yield Figure(what, "Python", contest.run(1, bench.effort)["ratio"], "x", at_least=1)


def evolving(bench: Bench) -> Iterator[Figure]:
    workload = bench.open_workload(bench.population)
    genomes, config = specialists.live_genomes(workload)
    what = f"Build a population from {len(genomes)} live genomes"
    population = dagmill.from_neat(genomes, config)
    yield Figure(
        what, "Python", bench.python(lambda: dagmill.from_neat(genomes, config)), "s", 0.03
    )
    stock = bench.python(lambda: specialists.neat_networks(genomes, config))
    yield Figure(what, "neat-python", stock, "s")

    what = "One step of it, a row for each genome"
    rows = np.tile(workload.rows(1).astype(np.float64), (len(genomes), 1, 1))
    out = population(rows)
    workload.check(out, 1)
    yield Figure(what, "Python", bench.python(lambda: population(rows, out=out)), "s", 1e-4)
    yield Figure(what, "C++", bench.native(bench.population, "cpu_float64/1")["seconds"], "s")

    x = workload.rows(workload.cpu_rows)
    what = f"A whole generation on {len(x):,} rows, the build included"
    yield Figure(what, "Python", bench.python(lambda: dagmill.from_neat(genomes, config)(x)), "s")
    result = Contest(workload, 1, ["dagmill", "Numba"]).run(len(x), bench.effort)
    what = "The population on one core: speed over Numba's"
    yield Figure(what, "Python", result["ratio"], "x", at_least=10)


def row_files(bench: Bench) -> Iterator[Figure]:
    workload = bench.open_workload("dense")
    model = load(workload, bench.threads)
    source, target = bench.scratch / "x.npy", bench.scratch / "y.npy"
    peaks = []
    for rows in (40_000, 400_000) if bench.quick else (400_000, 4_000_000):
        np.save(source, workload.rows(rows))
        seconds, peak = bench.run_command(workload, source, "-o", target)
        workload.check(np.load(target), rows)
        peaks.append(peak)
        floor = bench.python(lambda: np.save(target, model(np.load(source))))
        what = f"run on {rows:,} rows of .npy: time over reading, the call and writing"
        yield Figure(what, "command", seconds / floor, "x", 1.3)
    yield Figure(
        "run: peak memory at ten times the rows", "command", peaks[1] / peaks[0], "x", _LINEAR
    )

    table = bench.scratch / "x.csv"
    np.savetxt(table, workload.rows(1000), "%.8g", ",")
    thousand = table.read_bytes()
    for copies in (10, 100) if bench.quick else (50, 500):
        table.write_bytes(thousand * copies)
        size = len(thousand) * copies
        what = f"{size / 1e6:.0f} MB of CSV on one core"
        for action in ("read", "write"):
            rate = bench.native(table, action)["bytes"]
            yield Figure(f"{action.title()} {what}", "C++", rate, "B/s", at_least=2e8)
        result = bench.scratch / "y.csv"
        seconds, _ = bench.run_command(workload, table, "-o", result, "--threads", 1)
        rate = (size + result.stat().st_size) / seconds
        yield Figure(f"run on {what}, in and out", "command", rate, "B/s")


def float64(bench: Bench) -> Iterator[Figure]:
    for spec in ("scattered", "irregular", "dense"):
        what = f"{spec} in float64"
        yield Figure(what, "C++", bench.native(spec, "cpu_float64/large")["edges"], "edges/s")
        workload = bench.open_workload(spec)
        model = load(workload, bench.threads, precision="float64")
        x = workload.rows(workload.cpu_rows).astype(np.float64)
        y = model(x)
        workload.check(y, len(x), 1e-11)
        work = workload.edges * len(x)
        yield Figure(what, "Python", work / bench.python(partial(model, x, out=y)), "edges/s")
        source, target = bench.scratch / "x.npy", bench.scratch / "y.npy"
        np.save(source, x)
        seconds, _ = bench.run_command(workload, source, "-o", target, "--precision", "float64")
        workload.check(np.load(target), len(x), 1e-11)
        yield Figure(f"{what}, with loading and files", "command", work / seconds, "edges/s")


GROUPS = (compiling, loading, swapping, one_row, evolving, row_files, float64)
