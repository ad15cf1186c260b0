"""A dagmill network as a layer of a PyTorch model. Only this module needs PyTorch.

import dagmill.torch

net = torch.nn.Sequential(dagmill.torch.Module(dagmill.load("evolved.json")), torch.nn.Linear(4, 2))
"""

from __future__ import annotations

import math
from typing import Any

import torch

from ._libraries import is_in_torch_function
from ._model import Model

__all__ = ["Module"]


class Module(torch.nn.Module):  # type: ignore[misc]
    """Runs a model forward and backward, on the device of its input, as part of autograd.

    The parameter `theta` is the model's trainable values as one vector. The fixed ones are not
    in it, so no weight decay can move them. The model that is passed in does not change.
    """

    def __init__(self, model: Model) -> None:
        super().__init__()
        self._model = model.to("auto")
        if self._model.checkpoint is None:
            self._model.initialize(int(torch.randint(2**62, ())))
        architecture = model.architecture
        fixed = set(architecture.fixed_parameters)
        sizes = [math.prod(shape) for shape in architecture.parameters.values()]
        trainable = torch.tensor([name not in fixed for name in architecture.parameters])
        self._trainable = trainable.bool().repeat_interleave(torch.tensor(sizes, dtype=torch.long))
        self._values = torch.tensor(self._model.theta)
        self._bound = self._values[self._trainable].to(getattr(torch, model.precision))
        self.theta = torch.nn.Parameter(self._bound.clone())

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        """Takes rows as the model does, and returns [rows, outputs]."""
        y: torch.Tensor = _Function.apply(x, self.theta, self)
        return y

    def to_model(self) -> Model:
        """A dagmill model with the present weights."""
        return self._with(self.theta).to()

    def extra_repr(self) -> str:
        return repr(self._model)

    def _with(self, theta: torch.Tensor) -> Model:
        """The inner model, bound anew if theta has changed."""
        values = theta.detach().cpu()
        if not torch.equal(values, self._bound):
            self._model.set_checkpoint(
                self._values.masked_scatter(self._trainable, values.double())
            )
            self._bound = values.clone()
        return self._model


class _Function(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, x: torch.Tensor, theta: torch.Tensor, module: Module) -> Any:
        context.save_for_backward(x, theta)
        context.module = module
        outside = is_in_torch_function.set(True)
        try:
            return module._with(theta)(x).to(theta.dtype)
        finally:
            is_in_torch_function.reset(outside)

    @staticmethod
    @torch.autograd.function.once_differentiable  # type: ignore[untyped-decorator]
    def backward(context: Any, dy: torch.Tensor) -> tuple[Any, ...]:
        x, theta = context.saved_tensors
        model, for_x = context.module._with(theta), None
        if context.needs_input_grad[0]:
            for_theta, for_x = model.gradient(x, dy, inputs=True)
            for_x = for_x.reshape(x.shape).to(x)
        else:
            for_theta = model.gradient(x, dy)
        return for_x, for_theta[context.module._trainable].to(theta), None
