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

_SLOW_SECONDS = 3


@dataclass(frozen=True)
class Effort:
    sample_seconds: float = 0.1
    rounds: int = 5
    tuning_seconds: float = 4
    """No further setting of a contender is tried after this long."""


@dataclass
class Entry:
    """A contender at its best setting. Without `run`, no setting worked."""

    name: str
    setting: str = ""
    run: Run | None = None
    tuned_seconds: float = math.inf
    samples: list[float] = field(default_factory=list)
    problems: dict[str, str] = field(default_factory=dict)

    @property
    def is_peer(self) -> bool:
        return not self.name.startswith("dagmill")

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
    pause = 0.01
    for _ in range(200):
        before = time.process_time()
        time.sleep(pause)
        if time.process_time() - before < pause / 5:
            return


def sample(run: Run, duration: float) -> float:
    """The seconds of one call, over about `duration`. Shorter attempts serve to warm up."""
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
            if seconds < entry.tuned_seconds:
                entry.tuned_seconds, entry.setting, entry.run = seconds, setting, run
            deadline = min(deadline, time.monotonic() + effort.tuning_seconds)
            if time.monotonic() > deadline:
                break
    except Exception as error:
        entry.problems["set-up"] = explain(error)
    return entry


def race(entries: list[Entry], effort: Effort) -> None:
    """Fills in the samples. A peer that is slow, or far behind, keeps only that of its tuning."""
    fastest_peer = min((entry.tuned_seconds for entry in entries if entry.is_peer), default=0)
    limit = min(max(3 * fastest_peer, 2 * effort.sample_seconds), _SLOW_SECONDS)
    runners = []
    for entry in entries:
        if entry.run and entry.is_peer and entry.tuned_seconds > limit:
            entry.samples.append(entry.tuned_seconds)
        elif entry.run:
            runners.append((entry.samples, entry.run))
    for _ in range(effort.rounds):
        for samples, run in runners:
            wait_until_idle()
            samples.append(sample(run, effort.sample_seconds))


def standings(entries: list[Entry], work: float) -> dict[str, Any]:
    """Each one's record, with rates in `work` a second, and dagmill's over the fastest peer's."""
    records = {entry.name: entry.record(work) for entry in entries}
    peers = [entry.name for entry in entries if entry.is_peer and entry.samples]
    fastest = max(peers, key=lambda name: records[name]["rate"], default=None)
    ours = records["dagmill"]["rate"]
    return {
        "contenders": records,
        "fastest_peer": fastest,
        "ratio": ours / records[fastest]["rate"] if ours and fastest else None,
    }
