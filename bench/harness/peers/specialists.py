"""The peers of one workload each: neat-python, and SuiteSparse:GraphBLAS."""

from types import SimpleNamespace
from typing import Any

import graphblas
import neat
import numpy as np
from scipy import sparse

from harness.graph import CAP, Floats
from harness.peers.host import Contender
from harness.timing import Run, Settings
from harness.workload import Workload


def live_genomes(workload: Workload) -> tuple[list[Any], Any]:
    """The population as neat-python's own objects, and as much of a config as evaluation reads."""
    topology = workload.genomes[0]["topology"]
    genes = SimpleNamespace(
        feed_forward=True,
        input_keys=topology["input_keys"],
        output_keys=topology["output_keys"],
        activation_defs=neat.activations.ActivationFunctionSet(),
        aggregation_function_defs=neat.aggregations.AggregationFunctionSet(),
    )
    genomes = []
    for key, export in enumerate(workload.genomes):
        genome = neat.DefaultGenome(key)
        for node in export["nodes"]:
            if node["type"] != "input":
                gene = genome.nodes[node["id"]] = neat.genes.DefaultNodeGene(node["id"])
                gene.bias, gene.response = node["bias"], node["response"]
                gene.activation = node["activation"]["name"]
                gene.aggregation = node["aggregation"]["name"]
        for innovation, link in enumerate(export["connections"]):
            ends = (link["from"], link["to"])
            gene = genome.connections[ends] = neat.genes.DefaultConnectionGene(ends, innovation)
            gene.weight, gene.enabled = link["weight"], link["enabled"]
        genomes.append(genome)
    return genomes, SimpleNamespace(genome_config=genes)


def neat_networks(genomes: list[Any], config: Any) -> list[Any]:
    return [neat.nn.FeedForwardNetwork.create(genome, config) for genome in genomes]


def neat_python(workload: Workload, threads: int) -> Contender | None:
    """On one core, whatever `threads` is."""
    if workload.kind != "population":
        return None
    networks = neat_networks(*live_genomes(workload))

    def prepare(x: Floats) -> Run:
        rows = x.tolist()
        return lambda: np.array([[net.activate(row) for row in rows] for net in networks])

    return lambda x, _: [("one core", lambda: prepare(x))]


class _SparseRows:
    """The answer stays sparse, as the Graph Challenge allows. Only checked rows are made dense."""

    def __init__(self, matrix: Any, edges_evaluated: float) -> None:
        self._matrix, self.shape, self.edges_evaluated = matrix, matrix.shape, edges_evaluated

    def __getitem__(self, index: tuple[Any, slice, slice]) -> Any:
        return self._matrix[index[1], :].new().to_dense(0)


def suite_sparse(workload: Workload, threads: int) -> Contender | None:
    """The challenge's own algorithm, in which zeros and dead rows cost nothing."""
    if workload.kind != "challenge" or workload.graph is None:
        return None
    graphblas.ss.config["nthreads"] = threads
    layers = [
        (graphblas.io.from_scipy_sparse(layer.matrix.T.tocsr()), layer.bias[0])
        for layer in workload.graph.layers
    ]

    def infer(y: Any) -> _SparseRows:
        edges = 0
        for weights, bias in layers:
            edges += y.nvals * weights.nvals / weights.nrows  # Every source feeds as many nodes.
            y = y.mxm(weights).new()
            y << y.select(">", -bias)
            y << y.apply(graphblas.binary.plus, right=bias)
            y << y.apply(graphblas.binary.min, right=np.float32(CAP))
        y.wait()
        return _SparseRows(y, edges)

    def settings(x: Floats, _: Floats) -> Settings:
        images = graphblas.io.from_scipy_sparse(sparse.csr_array(x))
        yield "sparse rows", lambda: lambda: infer(images)

    return settings
