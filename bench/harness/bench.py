"""What the budgets are measured with."""

import statistics
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from harness.native import run_suite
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


@dataclass
class Figure:
    what: str
    through: str
    value: float
    unit: str
    at_most: float | None = None
    at_least: float | None = None


@dataclass
class Bench:
    """Times a piece of work through each interface."""

    build: Path
    scratch: Path
    threads: int
    effort: Effort
    open_workload: Callable[[str], Workload]
    population: str
    quick: bool

    def python(self, run: Run) -> float:
        wait_until_idle()
        times = [sample(run, self.effort.sample_seconds) for _ in range(min(3, self.effort.rounds))]
        return statistics.median(times)

    def native(self, argument: object, benchmark: str) -> dict[str, Any]:
        wait_until_idle()
        repetitions = min(3, self.effort.rounds)
        pattern = f"/{benchmark}/real_time"
        [figures] = run_suite(
            self.build / "bench", [argument], pattern, self.scratch, repetitions=repetitions
        ).values()
        if "error" in figures:
            raise RuntimeError(figures["error"])
        return figures

    def command(self, *words: object) -> tuple[float, float]:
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

    def run_command(self, workload: Workload, *words: object) -> tuple[float, float]:
        model = (workload.model_file, "--checkpoint", workload.checkpoint_file)
        return self.command("run", *model, "--device", "cpu", *words)
