"""Evaluates feed-forward networks, given as DAGs of weighted edges, on NVIDIA GPUs and on the CPU.

model = dagmill.load("pruned.onnx")
y = model(x)                          # [rows, inputs] -> [rows, outputs]
y = model(x, checkpoints=thetas)      # [K, parameters] -> [K, rows, outputs]

population = dagmill.from_neat(genomes, config)
losses = population.loss(x, labels, "cross_entropy")
"""

from . import _core
from ._checkpoint import Checkpoint, load_checkpoint
from ._core import (
    Architecture,
    Builder,
    Ref,
    Tensor,
    TensorBuilder,
    available_threads,
    cuda_devices,
    instruction_sets,
    mlp,
    workload_names,
)
from ._edges import from_edges, from_layers
from ._errors import DeviceError, DivergenceError, Error, FileError, InputError
from ._files import load, save
from ._generate import generate, irregular_net, pruned_mlp, radix_net, random_dag, scattered_net
from ._model import Model
from ._neat import from_neat
from ._options import Tuning
from ._population import Population

__version__ = _core.version

__all__ = [
    "Architecture",
    "Builder",
    "Checkpoint",
    "DeviceError",
    "DivergenceError",
    "Error",
    "FileError",
    "InputError",
    "Model",
    "Population",
    "Ref",
    "Tensor",
    "TensorBuilder",
    "Tuning",
    "available_threads",
    "cuda_devices",
    "from_edges",
    "from_layers",
    "from_neat",
    "generate",
    "instruction_sets",
    "irregular_net",
    "load",
    "load_checkpoint",
    "mlp",
    "pruned_mlp",
    "radix_net",
    "random_dag",
    "save",
    "scattered_net",
    "workload_names",
]
