"""The budgets of gradients and training."""

import math
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from harness.bench import Bench, Figure
from harness.contest import load
from harness.graph import Floats
from harness.peers import training
from harness.peers.host import use_threads
from harness.timing import tune, wait_until_idle
from harness.workload import Workload


def _check_gradient(model: Any, x: Floats, dy: Floats) -> None:
    """Against central differences of the reference, in the gradient's own direction."""
    gradient = model.gradient(x, dy).astype(np.float64)
    slope = np.linalg.norm(gradient)
    step = 1e-6 * gradient / slope
    reference = model.to("reference", precision="float64")
    above, below = reference(x, checkpoints=np.stack([model.theta + step, model.theta - step]))
    np.testing.assert_allclose(slope, np.sum(dy * (above - below)) / 2e-6, rtol=1e-3)


def gradients(bench: Bench) -> Iterator[Figure]:
    random = np.random.default_rng(0)
    for spec in ("pruned90", "irregular", "dense"):
        workload = bench.open_workload(spec)
        model = load(workload, bench.threads)
        x = workload.rows(workload.cpu_rows // (32 if bench.quick else 4))
        y = model(x)
        workload.check(y, len(x))
        dy = random.standard_normal(y.shape, np.float32)
        _check_gradient(model, x[:8], dy[:8])
        both = bench.python(partial(model.gradient, x, dy))
        forward = bench.python(partial(model, x, out=y))
        what = f"Gradient of {spec} on {len(x):,} rows: time over the forward pass"
        yield Figure(what, "Python", both / forward, "x", 5)


def training_steps(bench: Bench) -> Iterator[Figure]:
    for spec in ("pruned98", "irregular"):
        workload = bench.open_workload(spec)
        for batch, steps in ((64, 32), (1024, 8)):
            yield from _training_step(bench, workload, batch, 2 if bench.quick else steps)


def _training_step(bench: Bench, workload: Workload, batch: int, steps: int) -> Iterator[Figure]:
    assert workload.graph
    rate = 1e-4
    x = workload.rows(batch * steps)
    targets = np.zeros(workload.output_shape(len(x)), np.float32)
    epoch_ends: list[float] = []
    wait_until_idle()
    losses = load(workload, bench.threads).fit(
        x,
        targets,
        epochs=3 if bench.quick else 12,
        batch_size=batch,
        optimizer="sgd",
        learning_rate=rate,
        momentum=0,
        shuffle=False,
        on_epoch=lambda *_: epoch_ends.append(time.perf_counter()),
    )
    ours = float(np.median(np.diff(epoch_ends))) / steps

    use_threads(bench.threads)
    forms = training.settings(workload.graph, x, targets, batch, rate)
    agrees = partial(np.testing.assert_allclose, desired=losses[0], rtol=1e-3)
    peer = tune("PyTorch", forms, agrees, replace(bench.effort, tuning_seconds=math.inf))
    if peer.problems:
        raise RuntimeError(peer.problems)
    what = f"A training step of {workload.spec} on {batch:,} rows"
    theirs = bench.python(peer.run) / steps if peer.run else math.nan
    yield Figure(what, "Python", ours, "s")
    yield Figure(what, f"PyTorch, {peer.setting}", theirs, "s")
    yield Figure(f"{what}: speed over PyTorch's", "Python", theirs / ours, "x", at_least=2)


GROUPS = (gradients, training_steps)
