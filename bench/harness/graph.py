"""A network of weighted sums as sparse matrices, in the forms that the peers take."""

import graphlib
import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Floats = NDArray[np.float32]
Indices = NDArray[np.integer[Any]]
Genome = dict[str, Any]

CAP = 32
# The first three are the generators'. The rest are neat-python's, less the gains below.
ACTIVATIONS = (
    "identity",
    "relu",
    f"min(relu(x), {CAP})",
    "tanh",
    "sigmoid",
    "sin",
    "gauss",
    "abs",
    "clamped",
)
IDENTITY, RELU, CAPPED, TANH, SIGMOID, SIN, GAUSS, ABS, CLAMPED = range(len(ACTIVATIONS))
_NEAT_GAINS = {"tanh": 2.5, "sigmoid": 5, "sin": 5, "gauss": math.sqrt(5)}


@dataclass
class Wave:
    """Independent nodes. `matrix` has a row for each, and a column for each value it may read."""

    start: int
    matrix: sparse.csr_array
    bias: Floats
    activations: Indices

    @property
    def results(self) -> slice:
        return slice(self.start, self.start + len(self.bias))

    def runs(self) -> list[tuple[int, slice]]:
        """Each activation, with the stretch of results that it applies to."""
        ends = [0, *(np.flatnonzero(np.diff(self.activations)) + 1).tolist(), len(self.bias)]
        return [
            (int(self.activations[first]), slice(self.start + first, self.start + last))
            for first, last in pairwise(ends)
        ]

    def blocks(self) -> tuple[Floats, Indices] | None:
        """Weights [blocks, nodes, sources] and sources [blocks, sources], if it has blocks."""
        fan_ins = np.diff(self.matrix.indptr)
        if fan_ins.min() != fan_ins.max():
            return None
        sources = self.matrix.indices.reshape(len(fan_ins), -1)
        height = int((sources == sources[0]).all(axis=1).sum())
        if height in (1, len(sources)) or len(sources) % height:
            return None
        stacked = sources.reshape(-1, height, sources.shape[1])
        if (stacked != stacked[:, :1]).any():
            return None
        return self.matrix.data.reshape(stacked.shape), stacked[:, 0]


@dataclass
class Schedule:
    """Waves over numbered slots. Slot 0 holds the number 1, and the inputs follow it."""

    slots: int
    waves: list[Wave]
    outputs: Indices


@dataclass
class Graph:
    """`matrix` is [nodes, vertices]. Vertices count the inputs, then the nodes, sources first."""

    inputs: int
    matrix: sparse.csr_array
    bias: Floats
    activations: Indices
    outputs: Indices

    @cached_property
    def _levels(self) -> list[Indices]:
        level = np.zeros(self.matrix.shape[1], np.int32)
        for node, (first, last) in enumerate(pairwise(self.matrix.indptr)):
            level[self.inputs + node] = 1 + level[self.matrix.indices[first:last]].max(initial=0)
        of_nodes = level[self.inputs :]
        return np.split(np.argsort(of_nodes, kind="stable"), np.bincount(of_nodes).cumsum()[1:-1])

    def _wave(self, start: int, nodes: Indices, column_of: Indices, columns: int) -> Wave:
        rows = self.matrix[nodes]
        parts = (rows.data, column_of[rows.indices].astype(np.int32), rows.indptr.astype(np.int32))
        matrix = sparse.csr_array(parts, shape=(len(nodes), columns))
        matrix.sum_duplicates()
        return Wave(start, matrix, self.bias[nodes], self.activations[nodes])

    @cached_property
    def layers(self) -> list[Wave]:
        """Waves whose columns are the wave before, or none if the graph is not such a stack."""
        layers = []
        previous: Indices = np.arange(self.inputs)
        column_of = np.full(self.matrix.shape[1], -1)
        for nodes in self._levels:
            column_of[previous] = np.arange(len(previous))
            if column_of[self.matrix[nodes].indices].min(initial=0) < 0:
                return []
            layers.append(self._wave(0, nodes, column_of, len(previous)))
            column_of[previous] = -1
            previous = nodes + self.inputs
        return layers if np.array_equal(previous, self.outputs) else []

    @cached_property
    def schedule(self) -> Schedule:
        """Layers take turns in two stretches of slots, so that a chunk stays in cache."""
        widest = max(self.inputs, *map(len, self._levels))
        vertices = self.matrix.shape[1]
        slots = 1 + (2 * widest if self.layers else vertices)
        slot_of = np.arange(1, vertices + 1)
        keys = np.random.default_rng(0).random(vertices)
        fingerprints = (self.matrix != 0) @ keys
        waves: list[Wave] = []
        start = 1 + self.inputs
        for level, unsorted in enumerate(self._levels):
            # Nodes with the same activation, and then those with the same sources, come together.
            _, firsts, groups = np.unique(fingerprints[unsorted], True, True)
            nodes = unsorted[np.lexsort((firsts[groups], self.activations[unsorted]))]
            if self.layers:
                start = 1 if level % 2 else 1 + widest
            waves.append(self._wave(start, nodes, slot_of, slots))
            slot_of[nodes + self.inputs] = np.arange(start, start + len(nodes))
            start += len(nodes)
        return Schedule(slots, waves, slot_of[self.outputs])


def merge_genomes(genomes: list[Genome]) -> Graph:
    """One graph that gives the outputs of each of neat-python's exports in turn."""
    inputs = genomes[0]["topology"]["num_inputs"]
    offsets, sources, weights, bias, activations, outputs = [0], [], [], [], [], []
    for genome in genomes:
        nodes = {node["id"]: node for node in genome["nodes"] if node["type"] != "input"}
        links: dict[int, dict[int, float]] = {key: {} for key in nodes}
        for link in genome["connections"]:
            if link["enabled"]:
                links[link["to"]][link["from"]] = link["weight"]
        vertex = {key: i for i, key in enumerate(genome["topology"]["input_keys"])}
        for key in graphlib.TopologicalSorter(links).static_order():
            if node := nodes.get(key):
                vertex[key] = inputs + len(offsets) - 1
                gain = _NEAT_GAINS.get(node["activation"]["name"], 1)
                sources += [vertex[source] for source in links[key]]
                weights += [gain * node["response"] * weight for weight in links[key].values()]
                offsets.append(len(sources))
                bias.append(gain * node["bias"])
                activations.append(ACTIVATIONS.index(node["activation"]["name"]))
        outputs += [vertex[key] for key in genome["topology"]["output_keys"]]
    shape = (len(bias), inputs + len(bias))
    matrix = sparse.csr_array((weights, sources, offsets), shape, np.float32)
    return Graph(
        inputs, matrix, np.array(bias, np.float32), np.array(activations), np.array(outputs)
    )
