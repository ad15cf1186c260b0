"""Live genomes against whichever release of neat-python is installed."""

import gzip
import inspect
import json
import random as python_random

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dagmill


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
    python_random.seed(3)
    genomes, genes = neat.Population(config).population, config.genome_config
    for genome in genomes.values():
        for _ in range(60):
            genome.mutate(genes)
        for node in genome.nodes.values():
            node.activation = python_random.choice(list(genes.activation_defs.functions))
            node.aggregation = python_random.choice(list(genes.aggregation_function_defs.functions))
            node.response = python_random.uniform(0.5, 1.5)
    return genomes


def activations_of(neat, config, genome, x):
    network = neat.nn.FeedForwardNetwork.create(genome, config)
    return [network.activate(row) for row in x.tolist()]


def make_genome(neat, key, nodes, links):
    """From {key: (activation, aggregation, bias, response)} and {ends: (weight, enabled)}."""
    genome = neat.DefaultGenome(key)
    for node, values in nodes.items():
        gene = genome.nodes[node] = neat.genes.DefaultNodeGene(node)
        gene.activation, gene.aggregation, gene.bias, gene.response = values
    link_gene = neat.genes.DefaultConnectionGene
    counts_innovations = "innovation" in inspect.signature(link_gene).parameters
    for innovation, (ends, values) in enumerate(links.items()):
        gene = link_gene(ends, innovation) if counts_innovations else link_gene(ends)
        gene.weight, gene.enabled = values
        genome.connections[ends] = gene
    return genome


def test_nodes_that_no_input_reaches_match_neat_python(neat, config, random):
    """Thin graphs, where outputs without links and hidden ones without links feed others."""
    genomes = []
    for key in range(300):
        order = random.permutation(16).tolist()
        aggregations = random.choice(
            list(config.genome_config.aggregation_function_defs.functions), 16
        )
        nodes = {node: ("tanh", str(aggregations[node]), random.normal(), 1.0) for node in order}
        links = {
            (source, node): (random.normal(), random.random() < 0.9)
            for place, node in enumerate(order)
            for source in [-1, -2, *order[:place]]
            if random.random() < 0.25
        }
        genomes.append(make_genome(neat, key, nodes, links))
    x = random.uniform(-1, 1, (3, 64))
    want = [activations_of(neat, config, genome, x) for genome in genomes]
    assert_allclose(dagmill.from_neat(genomes, config)(x), want, rtol=1e-11, atol=1e-11)


def test_an_inverse_sees_the_zeros_of_neat_pythons_formulas(neat, config):
    x = np.zeros((5, 64))
    x[:, 0] = [-100, -9, -1e-27, -1e-17, 0]
    for name in config.genome_config.activation_defs.functions:
        nodes = {node: ("inv", "sum", 0.0, 1.0) for node in range(10)} | {
            10: (name, "sum", 0.0, 1.0)
        }
        genome = make_genome(neat, 0, nodes, {(-1, 10): (1.0, True), (10, 0): (1.0, True)})
        want = activations_of(neat, config, genome, x)
        assert_allclose(dagmill.from_neat(genome, config)(x), want, rtol=1e-11, err_msg=name)


def test_live_genomes_match_neat_python(neat, config, genomes, random):
    x = random.uniform(-1, 1, (6, 64))
    want = [activations_of(neat, config, genome, x) for genome in genomes.values()]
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


def test_refuses_recurrence(neat, config, genomes):
    genomes[2] = make_genome(neat, 2, {0: ("tanh", "sum", 0.0, 1.0)}, {(0, 0): (1.0, True)})
    with pytest.raises(dagmill.InputError, match=r"genome 2: .*cycle"):
        dagmill.from_neat(genomes, config)
    config.genome_config.feed_forward = False
    with pytest.raises(dagmill.InputError, match="feed_forward"):
        dagmill.from_neat(genomes, config)


def revive(neat, export, key):
    """The live genome that neat-python exported."""
    nodes = {
        n["id"]: (n["activation"]["name"], n["aggregation"]["name"], n["bias"], n["response"])
        for n in export["nodes"]
        if n["type"] != "input"
    }
    links = {(c["from"], c["to"]): (c["weight"], c["enabled"]) for c in export["connections"]}
    return make_genome(neat, key, nodes, links)


def test_an_evolved_generation_from_its_file_and_from_its_genomes(neat, config, cases):
    path = cases / "neat/population.jsonl.gz"
    x = np.loadtxt(cases / "neat/population.inputs.csv", delimiter=",")
    exported = np.load(cases / "neat/population.expected.npy")
    with gzip.open(path) as lines:
        genomes = [revive(neat, json.loads(line), key) for key, line in enumerate(lines)]
    live = [activations_of(neat, config, genome, x) for genome in genomes]
    for population, want in [
        (dagmill.load(path), exported),
        (dagmill.from_neat(genomes, config), live),
    ]:
        y = population(x)
        assert_allclose(y, want, rtol=1e-12, atol=1e-12)
        assert_array_equal(y, [member(x) for member in population])
        assert_allclose(population.to(precision="float32")(x), want, rtol=1e-4, atol=1e-4)
