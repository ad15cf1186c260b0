"""Runs the C++ programs, and other commands, within a time limit."""

import contextlib
import json
import os
import re
import signal
import statistics
import subprocess
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

_COUNTERS = (
    "edges",
    "evaluated",
    "rows",
    "allocations",
    "bytes",
    "parameters",
    "compilations",
    "warm_up",
)


def run_limited(command: Sequence[object], seconds: float, **variables: str) -> tuple[str, str]:
    """Returns the fault, which is empty on success, and the output."""
    try:
        process = subprocess.Popen(
            [str(word) for word in command],
            env=os.environ | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            start_new_session=True,
        )
    except OSError as error:
        return str(error), ""
    try:
        output = process.communicate(timeout=seconds)[0]
    except subprocess.TimeoutExpired:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        return f"past its {seconds:.0f} s", process.communicate()[0]
    return f"exit status {process.returncode}" if process.returncode else "", output


def run_suite(
    programs: Path,
    arguments: Sequence[object],
    pattern: str,
    scratch: Path,
    seconds: float = 0.05,
    repetitions: int = 3,
    limit: float = 600,
) -> dict[str, dict[str, Any]]:
    """The medians of the benchmarks that match, by name. One that failed has only `error`."""
    report = scratch / "suite.json"
    report.unlink(missing_ok=True)
    flags = {
        "filter": pattern,
        "min_time": seconds,
        "repetitions": repetitions,
        "out": report,
    }
    options = [f"--benchmark_{flag}={value}" for flag, value in flags.items()]
    fault, output = run_limited([programs / "dagmill_suite", *options, *arguments], limit)

    # The report of a run that was cut short is no whole document, so it is read a run at a time.
    text = report.read_text() if report.exists() else ""
    runs = defaultdict(list)
    for match in re.findall(r'\{\s*"name":.*?\n    \}', text, re.DOTALL):
        if '"run_type": "iteration"' in match:
            run = json.loads(match)
            runs[re.sub(r"/real_time$", "", run["run_name"])].append(run)
    figures = {name: _medians(group) for name, group in runs.items()}
    if fault and not any("error" in figure for figure in figures.values()):
        figures[" ".join(map(str, arguments))] = {"error": f"{fault}: {output[-200:]}"}
    return figures


def _medians(runs: list[dict[str, Any]]) -> dict[str, Any]:
    if errors := [run["error_message"] for run in runs if run.get("error_occurred")]:
        return {"error": errors[0]}
    figures = {key: statistics.median(r[key] for r in runs) for key in _COUNTERS if key in runs[0]}
    return figures | {
        "kernel": runs[0].get("label", ""),
        "seconds": statistics.median(run["real_time"] for run in runs) / 1e6,
    }
