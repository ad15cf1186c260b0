"""A model mapped over a Dask array, on two local workers."""

import os
import signal
import time

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import dagmill

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=2,
        host="127.0.0.1",
        protocol="tcp",
        dashboard_address=None,
        local_directory=tmp_path_factory.mktemp("dask"),
    )
    with cluster, distributed.Client(cluster) as client:
        yield client


@pytest.fixture
def x(random):
    return random.uniform(-1, 1, (4000, 5)).astype(np.float32)


def map_over_blocks(evaluate, model, x):
    """As docs/python.md has it."""
    rows = da.from_array(x, chunks=(100, -1))
    return da.map_blocks(
        evaluate,
        dask.delayed(model),
        rows,
        chunks=(rows.chunks[0], model.output_count),
        meta=np.empty((0, 0), model.precision),
    )


def test_compiles_once_for_each_worker(client, model, x):
    def count_compilations():
        compile_model = dagmill.Model._compile
        dagmill.compilations = 0

        def counted(self):
            dagmill.compilations += 1
            time.sleep(0.1)  # So that the worker's other thread arrives meanwhile.
            compile_model(self)

        dagmill.Model._compile = counted

    def evaluate(model, block):
        time.sleep(0.05)  # So that a block is worth sending to the other worker.
        return model(block)

    client.run(count_compilations)
    assert_array_equal(map_over_blocks(evaluate, model, x).compute(), model(x), strict=True)
    assert list(client.run(lambda: dagmill.compilations).values()) == [1, 1]


def test_survives_a_worker_killed_part_way(client, model, x, tmp_path):
    marker, doomed_row = tmp_path / "killed", x[2000]

    def evaluate(model, block):
        if (block[0] == doomed_row).all() and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return model(block)

    assert_array_equal(map_over_blocks(evaluate, model, x).compute(), model(x))
    assert marker.exists()
