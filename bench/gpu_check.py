#!/usr/bin/env python3
"""Checks and times dagmill on a GPU, offline. Run it in the folder that pack_gpu_check makes."""

import argparse
import json
import os
import shutil
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from harness.gpu_report import gpu_tables, write_page
from harness.gpu_workers import Worker
from harness.native import run_limited, run_suite
from harness.timing import explain
from harness.workload import label, standard_specs

HERE = Path(__file__).resolve().parent
UNTIMED_STEPS = ("conformance", "sanitizer", "python")
TIMED_STEPS = ("defaults", "peers", "networks", "variants", "code_size", "challenge", "sweep")
STEPS = (*UNTIMED_STEPS, *TIMED_STEPS)
NETWORKS = ("resnet18:density=0.1", "minilm:density=0.1")
CHAINS = tuple(f"chain:layers={layers}" for layers in (4, 10, 20, 60))
CHALLENGES = (
    "challenge",
    "challenge:width=4096",
    "challenge:layers=1920",
)
SANITIZERS = ("memcheck", "racecheck", "initcheck", "synccheck")
# Small, with a ragged last tile: groups, gathers, every other kind of node, and many jobs.
SANITIZED = (
    "radix:width=64,layers=3,rows=131",
    "tiny:rows=131",
    "encoder:tokens=2,width=8,heads=2,rows=35",
    "population:members=3,rows=35",
    "checkpoints:members=3,widths=8x16x4,rows=3",
)
# What those leave out: float64, gradients, masks, losses, host rows, panels, code and stages.
SANITIZED_TESTS = ":".join(
    f"*.{test}*/cuda*"
    for test in (
        "MasksAndScores",
        "ConvertsRows",
        "DescendsTheGradient",
        "KeepsWhatIsNot",
        "CodeForEachWave",
        "StagesGiveARow",
    )
)
# The kinds that have a form which torch.compile can improve.
COMPILED = ("radix", "wide", "tiny", "small", "circuit", "conv", "encoder", "checkpoints")


class Check:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options, self.scratch, self.programs = options, scratch, options.programs
        self.specs: list[str] = options.workloads or standard_specs(self.programs)
        self.start = time.monotonic()
        self.faults: dict[str, str] = {}
        self.figures: dict[str, Any] = {"specs": self.specs, "faults": self.faults, "seconds": {}}
        self.suite: dict[str, dict[str, Any]] = self.figures.setdefault("suite", {})
        self.peers: dict[str, dict[str, Any]] = self.figures.setdefault("peers", {})
        self.workers: list[Worker] = []
        options.out.mkdir(parents=True, exist_ok=True)
        self.log = (options.out / "gpu_check.log").open("w", buffering=1)

    def allow(self, seconds: float) -> float:
        """So many seconds, or what is left of the whole."""
        return float(max(0.1, min(seconds, self.start + self.options.limit - time.monotonic())))

    def run(self, name: str, command: list[Any], seconds: float, **variables: str) -> str:
        fault, output = run_limited(command, self.allow(seconds), **variables)
        self.faults[name] = fault
        self.log.write(f"==== {name}: {fault or 'passed'}\n{output[-1_000_000:]}\n")
        if fault:
            print(f"{name}: {fault}\n{output[-700:]}", flush=True)
        return output

    def conformance(self) -> None:
        shards = 6

        def run_shard(shard: int) -> int:
            name = f"conformance {shard + 1}"
            output = self.run(
                name,
                [self.programs / "conformance_tests", f"--gtest_filter={self.options.tests}"],
                150,
                DAGMILL_REQUIRE_CUDA="1",
                GTEST_TOTAL_SHARDS=str(shards),
                GTEST_SHARD_INDEX=str(shard),
            )
            if "[  SKIPPED ]" in output:
                self.faults[name] = self.faults[name] or "a test was skipped"
            return output.count("[       OK ]")

        with ThreadPoolExecutor(shards) as pool:
            self.figures["tests_passed"] = sum(pool.map(run_shard, range(shards)))
        if not self.figures["tests_passed"]:
            self.faults["conformance"] = "no test passed"

    def sanitizer(self) -> None:
        tool = shutil.which("compute-sanitizer") or "/usr/local/cuda/bin/compute-sanitizer"
        sweep = [self.programs / "dagmill_sweep", *SANITIZED]
        panels = [self.programs / "dagmill_sweep", "--math=bf16x3", SANITIZED[0]]

        tests = [self.programs / "conformance_tests", f"--gtest_filter={SANITIZED_TESTS}"]
        runs = [(name, name, sweep) for name in SANITIZERS]
        runs += [(f"{name} of panels", name, panels) for name in ("racecheck", "initcheck")]
        runs += [(f"{name} of the tests", name, tests) for name in ("memcheck", "synccheck")]

        def run_tool(title: str, name: str, program: list[Any]) -> None:
            command = [tool, "--tool", name, "--error-exitcode", "1", *program]
            self.run(title, command, 90, DAGMILL_REQUIRE_CUDA="1")

        with ThreadPoolExecutor(len(runs)) as pool:
            list(pool.map(run_tool, *zip(*runs, strict=True)))

    def time_suite(self, spec: str, pattern: str, repetitions: int, seconds: float) -> None:
        found = run_suite(
            self.programs, [spec], pattern, self.scratch, 0.01, repetitions, self.allow(seconds)
        )
        self.suite |= found
        self.faults |= {
            name: figure["error"] for name, figure in found.items() if "error" in figure
        }

    def defaults(self) -> None:
        for spec in self.specs:
            self.time_suite(spec, "/cuda/large", 3, 60)

    def variants(self) -> None:
        pattern = "/cuda_eager/[0-9]|/cuda_(host_rows|float64|bf16x3|fp16)/large|/gradient_cuda"
        for spec in self.specs:
            self.time_suite(spec, pattern, 3, 40)

    def challenge(self) -> None:
        for spec in self.options.challenges:
            self.time_suite(spec, "/cuda_eager/large", 3, 40)

    def code_size(self) -> None:
        for spec in CHAINS:
            self.time_suite(spec, "/cuda_baked/large", 3, 20)

    def start_worker(self, spec: str, compiled: bool = False) -> None:
        folder, device = self.scratch / str(len(self.workers)), self.options.peer_device
        self.workers.append(Worker(spec, compiled, device, self.programs, folder))

    def start_workers(self) -> None:
        for spec in self.specs if "peers" in self.options.steps else ():
            self.start_worker(spec)
            if spec.partition(":")[0] in COMPILED and not self.options.no_compile:
                self.start_worker(spec, compiled=True)
        for spec in self.options.networks if "networks" in self.options.steps else ():
            self.start_worker(spec)

    def time_worker(self, worker: Worker) -> None:
        records = worker.measure(time.monotonic() + self.allow(30))
        self.peers.setdefault(worker.spec, {}).update(records)
        self.save()

    def time_peers(self) -> None:
        for worker in self.workers:
            if worker.spec in self.specs:
                self.time_worker(worker)

    def networks(self) -> None:
        """Their workers have exported them."""
        for worker in self.workers:
            if worker.spec in self.specs:
                continue
            self.time_worker(worker)
            self.figures.setdefault("networks", {})[worker.spec] = worker.native_spec
            if worker.native_spec:
                self.time_suite(worker.native_spec, "/cuda/(1|large)/", 3, 45)
            else:
                self.faults[worker.spec] = "it could not be exported and set up"

    def python(self) -> None:
        folder = HERE / "python"
        if folder.exists():
            command = [sys.executable, "-m", "pytest", "-q", folder / "test_cuda.py"]
            self.run("python", command, 120, DAGMILL_REQUIRE_CUDA="1", PYTHONPATH=str(folder))

    def sweep(self) -> None:
        lines = self.scratch / "sweep.jsonl"
        for spec in self.specs:
            self.run(f"sweep {spec}", [self.programs / "dagmill_sweep", "--json", lines, spec], 60)
        self.figures["sweep"] = [json.loads(line) for line in lines.read_text().splitlines()]

    def step(self, name: str) -> None:
        if name not in self.options.steps:
            return
        start = time.monotonic()
        try:
            getattr(self, "time_peers" if name == "peers" else name)()
        except Exception as error:
            self.faults[name] = explain(error)
        self.figures["seconds"][name] = round(time.monotonic() - start)
        print(f"{name}: {self.figures['seconds'][name]} s", flush=True)

    def run_steps(self) -> None:
        query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
        self.figures["gpu"] = run_limited(query, 20)[1].strip() or "no GPU"
        # Whatever is not timed runs at once; then the machine is quiet.
        self.start_workers()
        with ThreadPoolExecutor() as pool:
            list(pool.map(self.step, UNTIMED_STEPS))
        for worker in self.workers:
            worker.wait_until_ready(self.start + min(120, self.options.limit / 3))
        for name in TIMED_STEPS:
            self.step(name)
            self.save()

    def save(self) -> None:
        (self.options.out / "gpu_check.json").write_text(json.dumps(self.figures, indent=1))

    def verdict(self) -> str:
        lines = [
            f"No figure for {name} on {label(spec)}: {next(iter(peer['problems'].values()))[:140]}"
            for spec, peers in self.peers.items()
            for name, peer in peers.items()
            if not peer["seconds"]
        ][:10]
        failures = [f"FAILED {name}: {fault[:140]}" for name, fault in self.faults.items() if fault]
        clean = [tool for tool in SANITIZERS if self.faults.get(tool) == ""]
        summary = (
            f"{self.figures.get('tests_passed', 0)} conformance tests passed. "
            f"Clean under: {', '.join(clean) or 'none'}. "
            f"{len(failures)} faults in {time.monotonic() - self.start:.0f} s."
        )
        return "\n".join([*lines, *failures[:16], summary])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("workloads", nargs="*", help="such as radix or dense:widths=8x16x4; by default, all")
    add(
        "--steps",
        type=lambda text: text.split(","),
        default=STEPS[:-1],
        help=f"of {','.join(STEPS)}; by default all but the last",
    )
    add("--tests", default="*", help="a GoogleTest filter for the conformance suite")
    add("--challenges", nargs="*", default=CHALLENGES, help="the sizes of the Graph Challenge")
    add("--networks", nargs="*", default=NETWORKS, help="the real networks, with their sizes")
    add("--no-compile", action="store_true", help="leave out torch.compile, which starts slowly")
    add("--limit", type=float, default=470, help="seconds for the whole check")
    add("--out", type=Path, default=Path(os.environ.get("OUT", "results")))
    add("--programs", type=Path, default=HERE / "bin")
    add("--peer-device", default="cuda", help="cpu rehearses the peers without a GPU")
    add("--page", type=Path, help="run nothing, but put the tables of --out into this page")
    options = parser.parse_args()
    if options.page:
        write_page(options.page, json.loads((options.out / "gpu_check.json").read_text()))
        return 0
    if unknown := set(options.steps) - set(STEPS):
        parser.error(f"there is no step called {unknown.pop()}")

    with tempfile.TemporaryDirectory() as scratch:
        check = Check(options, Path(scratch))
        try:
            check.run_steps()
        finally:
            for worker in check.workers:
                worker.stop()
            check.save()
    report = (
        f"{check.figures['gpu']}\n\n"
        + "\n".join(gpu_tables(check.figures).values())
        + f"\n{check.verdict()}"
    )
    (options.out / "gpu_check.md").write_text(report + "\n")
    print(f"\n{report}")
    return int(any(check.faults.values()))


if __name__ == "__main__":
    sys.exit(main())
