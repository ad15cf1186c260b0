"""The method: check each setting, keep a contender's fastest, then alternate and take medians."""

import math
import statistics
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

Run = Callable[[], Any]
"""Does the whole job, waits for its end, and returns the outputs."""
Settings = Iterable[tuple[str, Callable[[], Run]]]
"""A name for each setting, the likeliest first, and what sets it up."""


@dataclass(frozen=True)
class Effort:
    sample_seconds: float = 0.1
    rounds: int = 5
    tuning_seconds: float = 6
    """No further setting of a contender is tried after this long."""


@dataclass
class Entry:
    """A contender at its best setting. Without `run`, no setting worked."""

    name: str
    setting: str = ""
    run: Run | None = None
    samples: list[float] = field(default_factory=list)
    problems: dict[str, str] = field(default_factory=dict)

    def record(self, edges: float) -> dict[str, Any]:
        seconds = statistics.median(self.samples) if self.samples else None
        return {
            "setting": self.setting,
            "seconds": seconds,
            "rate": seconds and edges / seconds,
            "samples": self.samples,
            "problems": self.problems,
        }


def explain(error: BaseException) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"


def wait_until_idle() -> None:
    """Thread pools spin after a call, and would take the cores from whatever is timed next."""
    pause = 0.005
    for _ in range(200):
        before = time.process_time()
        time.sleep(pause)
        if time.process_time() - before < pause / 5:
            return


def sample(run: Run, duration: float) -> float:
    """The seconds of one call, over as many as fill `duration`. A short first call only warms up."""
    calls = 1
    while True:
        start = time.perf_counter()
        for _ in range(calls):
            run()
        taken = time.perf_counter() - start
        if taken >= duration / 2:
            return taken / calls
        calls = math.ceil(calls * min(100, duration / taken))


def tune(name: str, settings: Settings, check: Callable[[Any], None], effort: Effort) -> Entry:
    """A setting that fails, or gives a wrong result, is noted and never timed."""
    entry = Entry(name)
    best = math.inf
    deadline = math.inf
    try:
        for setting, prepare in settings:
            try:
                run = prepare()
                check(run())
                seconds = sample(run, effort.sample_seconds / 2)
            except Exception as error:
                entry.problems[setting] = explain(error)
                continue
            if seconds < best:
                best, entry.setting, entry.run = seconds, setting, run
            deadline = min(deadline, time.monotonic() + effort.tuning_seconds)
            if time.monotonic() > deadline:
                break
    except Exception as error:
        entry.problems["set-up"] = explain(error)
    return entry


def race(entries: list[Entry], effort: Effort) -> None:
    """Fills in the samples. A contender far behind the fastest drops out after one."""
    runners = [(entry, entry.run) for entry in entries if entry.run]
    for _ in range(effort.rounds):
        for entry, run in runners:
            wait_until_idle()
            entry.samples.append(sample(run, effort.sample_seconds))
        fastest = min((min(entry.samples) for entry, _ in runners), default=0)
        limit = max(20 * fastest, 2 * effort.sample_seconds)
        runners = [(entry, run) for entry, run in runners if min(entry.samples) < limit]
