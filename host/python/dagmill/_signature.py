"""What a model's rows consist of."""

from __future__ import annotations

import math

from . import _core
from ._columns import Columns
from ._errors import InputError
from ._libraries import Array


class Signature:
    """What a row of inputs and a row of outputs consist of."""

    def __init__(self, architecture: _core.Architecture) -> None:
        self.architecture = architecture
        self.has_integers = bool(architecture.integer_inputs)
        self.input_count = architecture.input_count
        self.output_count = architecture.output_count
        self.input_tensors = architecture.input_tensors
        self.output_tensors = architecture.output_tensors or {"y": (self.output_count,)}
        self.named_inputs = self.input_tensors or dict.fromkeys(architecture.input_names, ())
        """The shape of each entry of a dict of inputs."""

        self.input_keys = Columns.of_names("inputs", list(self.named_inputs))
        self.output_keys = Columns.of_names("outputs", list(self.output_tensors))
        self.input_columns = Columns(
            "inputs", self.input_count, lambda: _core.input_schema(architecture)
        )
        self.output_columns = Columns(
            "outputs", self.output_count, lambda: _core.output_schema(architecture)
        )
        self.class_columns = self.output_columns
        """Those of the targets of cross-entropy and accuracy."""
        if classes := architecture.classes:
            self.class_columns = Columns(
                "classes", len(classes), lambda: _core.class_schema(architecture)
            )

    def split_outputs(self, outputs: Array) -> dict[str, Array]:
        """Views of `outputs`, one for each output tensor; `y` where the model names none."""
        if tuple(outputs.shape[-1:]) != (self.output_count,):
            raise InputError(
                f"the outputs have shape {list(outputs.shape)}, "
                f"but a row has {self.output_count} values"
            )
        parts, start = {}, 0
        for name, shape in self.output_tensors.items():
            end = start + math.prod(shape)
            parts[name] = outputs[..., start:end].reshape((*outputs.shape[:-1], *shape))
            start = end
        return parts
