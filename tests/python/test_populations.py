"""Populations, many checkpoints and losses."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dagmill


@pytest.fixture(params=["population", "checkpoints"])
def group(request, model):
    """Four members, a function that evaluates them all, and one that gives their losses."""
    if request.param == "population":
        members = [dagmill.pruned_mlp([5, *[9] * depth, 3], 0.7) for depth in range(4)]
        population = dagmill.Population(members)
        return members, population, population.loss
    thetas = np.outer([1, -1, 0.5, 2], model.theta)
    return (
        [dagmill.Model(model.architecture, theta) for theta in thetas],
        lambda *arguments, **options: model(*arguments, checkpoints=thetas, **options),
        lambda *arguments, **options: model.loss(*arguments, checkpoints=thetas, **options),
    )


def test_each_member_has_the_bits_that_it_has_alone(group, rows, random):
    members, evaluate, _ = group
    assert_array_equal(evaluate(rows), [member(rows) for member in members], strict=True)
    assert_array_equal(evaluate(rows[0]), [member(rows[0]) for member in members], strict=True)
    assert_array_equal(evaluate(np.broadcast_to(rows, (4, 7, 5))), evaluate(rows))
    own = random.uniform(-1, 1, (7, 4, 5)).astype(np.float32).transpose(1, 0, 2)
    assert_array_equal(evaluate(own), [member(x) for member, x in zip(members, own, strict=True)])
    with pytest.raises(dagmill.InputError, match=r"\[rows, 5\] or \[4, rows, 5\]"):
        evaluate(own[:3])


@pytest.mark.parametrize("order", ["C", "F"])
def test_skips_members_that_are_not_active(group, rows, order):
    _, evaluate, loss = group
    active, want = np.array([True, False, False, True]), evaluate(rows)
    out = np.full((4, 7, 3), 9, np.float32, order=order)
    assert evaluate(rows, active=active, out=out) is out
    assert_array_equal(out, np.where(active[:, None, None], want, 9))
    assert_array_equal(
        evaluate(rows, active=active.tolist()), np.where(active[:, None, None], want, np.nan)
    )
    assert_array_equal(np.isnan(loss(rows, want[0], active=active)), ~active)
    for unfit in [active[1:], [0, 1, 2, 3]]:
        with pytest.raises(dagmill.InputError, match="4 booleans"):
            evaluate(rows, active=unfit)


def test_losses(group, rows, random):
    members, evaluate, loss = group
    y, labels = evaluate(rows).astype(np.float64), random.integers(3, size=7)
    targets = random.normal(size=(4, 7, 3))
    entropy = (np.logaddexp.reduce(y, axis=2) - y[:, np.arange(7), labels]).mean(axis=1)
    assert_allclose(loss(rows, targets), ((y - targets) ** 2).mean(axis=(1, 2)), 1e-5)
    assert_allclose(loss(rows, targets[0], "mse"), ((y - targets[0]) ** 2).mean(axis=(1, 2)), 1e-5)
    assert_allclose(loss(rows, labels, "cross_entropy"), entropy, 1e-5)
    assert_allclose(loss(rows, np.eye(3)[labels], "cross_entropy"), entropy, 1e-5)
    assert_allclose(loss(rows, labels, "accuracy"), (y.argmax(axis=2) == labels).mean(axis=1))
    assert members[1].loss(rows, labels, "cross_entropy") == pytest.approx(entropy[1], 1e-5)
    assert members[1].loss(rows[0], y[1, 0]) == 0
    with pytest.raises(dagmill.InputError, match="use mse, cross_entropy or accuracy"):
        loss(rows, labels, "hinge")
    with pytest.raises(dagmill.InputError, match="the classes are 0 to 2"):
        loss(rows, labels + 3, "accuracy")


def test_a_member_that_overflows_is_flagged_and_harms_no_other(model, rows):
    huge = dagmill.Model(model.architecture, model.theta * 1e30)
    losses = dagmill.Population([model, huge, model]).loss(rows, model(rows))
    assert_array_equal(losses, [0, np.nan, 0])


def test_a_population_is_a_sequence_that_pickles(model, rows):
    precise = dagmill.pruned_mlp([5, 3]).to(precision="float64")
    population = pickle.loads(pickle.dumps(dagmill.Population([model, precise], threads=1)))
    assert (len(population), population.precision) == (2, "float64")
    assert_array_equal(population(rows), [member(rows) for member in population], strict=True)
    assert_array_equal(population[-1:][0](rows), precise(rows))
    assert population.inspect()["edges"] == model.inspect()["edges"] + 15


def test_refuses_members_that_do_not_fit(model):
    for members, message in [
        ([], "at least one"),
        ([model, dagmill.generate("tiny")], "member 1 has 8 inputs"),
        ([model, "model.json"], "member 1 is a str"),
        ([dagmill.Model(model.architecture)], "member 0"),
    ]:
        with pytest.raises(dagmill.InputError, match=message):
            dagmill.Population(members)
