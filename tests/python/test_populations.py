"""Populations, many checkpoints, losses, and neat-python's genomes."""

import gzip
import json
import pickle
import random as python_random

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


@pytest.fixture
def neat():
    return pytest.importorskip("neat")


@pytest.fixture
def config(neat, root):
    kinds = neat.DefaultReproduction, neat.DefaultSpeciesSet, neat.DefaultStagnation
    config = neat.Config(neat.DefaultGenome, *kinds, str(root / "examples/evolve_digits.ini"))
    config.pop_size = 12
    return config


@pytest.fixture
def genomes(neat, config):
    """Mutated until they use every one of neat-python's functions."""
    genomes, genes = neat.Population(config, seed=3).population, config.genome_config
    for genome in genomes.values():
        for _ in range(60):
            genome.mutate(genes)
        for node in genome.nodes.values():
            node.activation = python_random.choice(list(genes.activation_defs.functions))
            node.aggregation = python_random.choice(list(genes.aggregation_function_defs.functions))
            node.response = python_random.uniform(0.5, 1.5)
    return genomes


def test_live_genomes_match_neat_python(neat, config, genomes, random):
    x = random.uniform(-1, 1, (6, 64))
    networks = [neat.nn.FeedForwardNetwork.create(genome, config) for genome in genomes.values()]
    want = [[network.activate(row) for row in x.tolist()] for network in networks]
    for form in [genomes, list(genomes.items()), iter(genomes.values())]:
        assert_allclose(dagmill.from_neat(form, config)(x), want, rtol=1e-11, atol=1e-11)
    assert_allclose(dagmill.from_neat(genomes[1], config)(x), want[0], rtol=1e-11, atol=1e-11)


def test_refuses_a_users_function_even_under_a_built_in_name(neat, config, genomes):
    genomes[5].nodes[3].activation = "own"
    config.genome_config.add_activation("own", neat.activations.relu_activation)
    assert len(dagmill.from_neat(genomes, config)) == 12
    config.genome_config.add_activation("own", lambda z: z)
    with pytest.raises(dagmill.InputError, match="genome 5: node 3 uses 'own'"):
        dagmill.from_neat(genomes, config)

    def sigmoid_activation(z):
        return z

    genomes[5].nodes[3].activation = "sigmoid"
    config.genome_config.add_activation("sigmoid", sigmoid_activation)
    with pytest.raises(dagmill.InputError, match="uses 'sigmoid'"):
        dagmill.from_neat(genomes[5], config)


def test_refuses_recurrence(config, genomes):
    genomes[2].add_connection(config.genome_config, 0, 0, 1.0, True)
    with pytest.raises(dagmill.InputError, match=r"genome 2: .*cycle"):
        dagmill.from_neat(genomes, config)
    config.genome_config.feed_forward = False
    with pytest.raises(dagmill.InputError, match="feed_forward"):
        dagmill.from_neat(genomes, config)


def revive(neat, export, key):
    """The live genome that neat-python exported."""
    genome = neat.DefaultGenome(key)
    for node in export["nodes"]:
        if node["type"] != "input":
            gene = genome.nodes[node["id"]] = neat.genes.DefaultNodeGene(node["id"])
            gene.bias, gene.response = node["bias"], node["response"]
            gene.activation = node["activation"]["name"]
            gene.aggregation = node["aggregation"]["name"]
    for innovation, link in enumerate(export["connections"]):
        ends = link["from"], link["to"]
        gene = genome.connections[ends] = neat.genes.DefaultConnectionGene(ends, innovation)
        gene.weight, gene.enabled = link["weight"], link["enabled"]
    return genome


def test_an_evolved_generation_from_its_file_and_from_its_genomes(neat, config, cases):
    path = cases / "neat/population.jsonl.gz"
    x = np.loadtxt(cases / "neat/population.inputs.csv", delimiter=",")
    want = np.load(cases / "neat/population.expected.npy")
    with gzip.open(path) as lines:
        genomes = [revive(neat, json.loads(line), key) for key, line in enumerate(lines)]
    for population in [dagmill.load(path), dagmill.from_neat(genomes, config)]:
        y = population(x)
        assert_allclose(y, want, rtol=1e-12, atol=1e-12)
        assert_array_equal(y, [member(x) for member in population])
        assert_allclose(population.to(precision="float32")(x), want, rtol=1e-4, atol=1e-4)
