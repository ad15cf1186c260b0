"""Sparse rows give what dense ones give, and are never all dense at once."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dagmill

sparse = pytest.importorskip("scipy.sparse")

WIDTH = 20_000


@pytest.fixture
def wide():
    return dagmill.pruned_mlp([WIDTH, 4, 3], 0.05).to("cpu")


@pytest.fixture
def matrix(random):
    """Of three pieces."""
    return sparse.random_array((500, WIDTH), density=0.005, rng=random)


def as_tensor(matrix):
    return pytest.importorskip("torch").from_numpy(matrix.toarray()).to_sparse()


@pytest.fixture(params=[sparse.coo_array, sparse.csc_matrix, as_tensor])
def x(request, matrix):
    return request.param(matrix)


def test_outputs_have_the_bits_of_dense_rows(wide, matrix, x):
    dense, thetas = matrix.toarray(), np.stack([wide.theta, -wide.theta])
    assert_array_equal(wide(x), wide(dense))
    assert_array_equal(wide(x, out=np.zeros((3, 500), np.float32).T), wide(dense))
    assert_array_equal(wide(x, checkpoints=thetas), wide(dense, checkpoints=thetas))
    population, active = dagmill.Population([wide, wide]), [False, True]
    assert_array_equal(population(x, active=active), population(dense, active=active))


def test_losses_gradients_and_training(wide, matrix, x, random):
    dense, labels, dy = matrix.toarray(), random.integers(3, size=500), random.normal(size=(500, 3))
    assert wide.loss(x, dy) == pytest.approx(wide.loss(dense, dy), 1e-6)
    with pytest.raises(dagmill.InputError, match="499 rows, but the inputs have 500"):
        wide.loss(x, dy[1:])
    pairs = zip(
        wide.gradient(x, dy, inputs=True), wide.gradient(dense, dy, inputs=True), strict=True
    )
    for got, want in pairs:
        assert_allclose(got, want, rtol=1e-5, atol=1e-5)
    twin = wide.to()
    losses = wide.fit(x, labels, "cross_entropy", epochs=2)
    assert losses == twin.fit(dense, labels, "cross_entropy", epochs=2)
    assert_array_equal(wide.theta, twin.theta)
    labels[321] = 3
    with pytest.raises(dagmill.InputError, match="target 321 is 3"):
        wide.fit(x, labels, "cross_entropy")


def test_memory_follows_a_piece(wide):
    x, y = sparse.eye_array(4000, WIDTH, dtype=np.float32), np.zeros((4000, 3))
    tracemalloc.start()
    wide(x), wide.loss(x, y), wide.gradient(x, y), wide.fit(x, y, epochs=1)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 4 * 4000 * WIDTH / 8
