"""Networks that people use, in plain PyTorch, with seeded weights that are pruned by magnitude."""

import inspect
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO

import torch
from torch import Tensor, nn

Shape = tuple[int, ...]
Design = tuple[nn.Module, Shape]
"""A network, and the shape of one of its rows."""


class _Residual(nn.Module):  # type: ignore[misc]
    def __init__(self, *layers: nn.Module, shortcut: nn.Module | None = None) -> None:
        super().__init__()
        self.branch, self.shortcut = nn.Sequential(*layers), shortcut or nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return self.branch(x) + self.shortcut(x)


class _Attention(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.head_shape = (heads, width // heads)
        self.query, self.key, self.value, self.output = (nn.Linear(width, width) for _ in range(4))

    def forward(self, x: Tensor) -> Tensor:
        shape = (-1, x.shape[1], *self.head_shape)
        heads = (part(x).view(shape).transpose(1, 2) for part in (self.query, self.key, self.value))
        mixed = nn.functional.scaled_dot_product_attention(*heads)
        return self.output(mixed.transpose(1, 2).flatten(2))


class _Positions(nn.Module):  # type: ignore[misc]
    def __init__(self, tokens: int, width: int) -> None:
        super().__init__()
        self.embedding = nn.Parameter(torch.randn(tokens, width) / 4)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.embedding


class _Patches(nn.Module):  # type: ignore[misc]
    """A token for the class, and one for each patch of the image."""

    def __init__(self, patch: int, width: int) -> None:
        super().__init__()
        self.projection = nn.Conv2d(3, width, patch, patch)
        self.class_token = nn.Parameter(torch.randn(1, 1, width) / 4)

    def forward(self, x: Tensor) -> Tensor:
        patches = self.projection(x).flatten(2).transpose(1, 2)
        return torch.cat([self.class_token.expand(x.shape[0], -1, -1), patches], 1)


class _Scale(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.rand(width) + 0.5)

    def forward(self, x: Tensor) -> Tensor:
        return x * self.weight


def _conv(
    inputs: int, outputs: int, kernel: int = 3, stride: int = 1, groups: int = 1
) -> list[nn.Module]:
    layer = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    return [layer, nn.BatchNorm2d(outputs)]


def _classifier(inputs: int, classes: int) -> list[nn.Module]:
    return [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(inputs, classes)]


def _basic_blocks(widths: tuple[int, ...], blocks: int) -> list[nn.Module]:
    layers = []
    for inputs, outputs in pairwise([widths[0], *sorted(widths * blocks)]):
        stride = outputs // inputs
        branch = (*_conv(inputs, outputs, 3, stride), nn.ReLU(True), *_conv(outputs, outputs))
        shortcut = nn.Sequential(*_conv(inputs, outputs, 1, stride)) if stride > 1 else None
        layers += [_Residual(*branch, shortcut=shortcut), nn.ReLU(True)]
    return layers


def _feed_forward(width: int) -> list[nn.Module]:
    return [nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)]


def resnet18(side: int = 224, blocks: int = 2) -> Design:
    stem = (*_conv(3, 64, 7, 2), nn.ReLU(True), nn.MaxPool2d(3, 2, 1))
    body = _basic_blocks((64, 128, 256, 512), blocks)
    return nn.Sequential(*stem, *body, *_classifier(512, 1000)), (3, side, side)


def resnet20(side: int = 32, blocks: int = 3) -> Design:
    body = _basic_blocks((16, 32, 64), blocks)
    return nn.Sequential(*_conv(3, 16), nn.ReLU(True), *body, *_classifier(64, 10)), (3, side, side)


def vgg16(side: int = 32, width: int = 64) -> Design:
    layers, inputs = [], 3
    for factor, depth in ((1, 2), (2, 2), (4, 3), (8, 3), (8, 3)):
        for _ in range(depth):
            layers += [*_conv(inputs, factor * width), nn.ReLU(True)]
            inputs = factor * width
        layers.append(nn.MaxPool2d(2))
    output = nn.Linear(inputs * (side // 32) ** 2, 10)
    return nn.Sequential(*layers, nn.Flatten(), output), (3, side, side)


def mobilenet(side: int = 96, width: int = 32) -> Design:
    layers = [*_conv(3, width, 3, 2), nn.ReLU(True)]
    widths = [factor * width for factor in (1, 2, 4, 4, 8, 8, 16, 16, 16, 16, 16, 16, 32, 32)]
    for inputs, outputs in pairwise(widths):
        stride = 1 if inputs == width else outputs // inputs
        layers += [*_conv(inputs, inputs, 3, stride, inputs), nn.ReLU(True)]
        layers += [*_conv(inputs, outputs, 1), nn.ReLU(True)]
    return nn.Sequential(*layers, *_classifier(widths[-1], 100)), (3, side, side)


def dilated(length: int = 1000, width: int = 128, layers: int = 8) -> Design:
    blocks = (
        _Residual(nn.ReLU(), nn.Conv1d(width, width, 3, 1, 2**i, 2**i), nn.BatchNorm1d(width))
        for i in range(layers)
    )
    net = nn.Sequential(nn.Conv1d(4, width, 3, padding=1), *blocks, nn.Conv1d(width, 8, 1))
    return net, (4, length)


def minilm(tokens: int = 128, width: int = 384, heads: int = 12, layers: int = 6) -> Design:
    net = nn.Sequential(_Positions(tokens, width), nn.LayerNorm(width, 1e-12))
    for _ in range(layers):
        for branch in ([_Attention(width, heads)], _feed_forward(width)):
            net.extend([_Residual(*branch), nn.LayerNorm(width, 1e-12)])
    return net, (tokens, width)


def dinov2(side: int = 224, width: int = 384, heads: int = 6, layers: int = 12) -> Design:
    patch = 14
    net = nn.Sequential(_Patches(patch, width), _Positions(1 + (side // patch) ** 2, width))
    for _ in range(layers):
        for branch in ([_Attention(width, heads)], _feed_forward(width)):
            net.append(_Residual(nn.LayerNorm(width, 1e-6), *branch, _Scale(width)))
    return net.append(nn.LayerNorm(width, 1e-6)), (3, side, side)


DESIGNS: dict[str, Callable[..., Design]] = {
    design.__name__: design
    for design in (resnet18, resnet20, vgg16, mobilenet, dilated, minilm, dinov2)
}


def is_network(spec: str) -> bool:
    return spec.endswith(".onnx") or spec.partition(":")[0] in DESIGNS


def standard_networks(quick: bool) -> list[str]:
    """Each one pruned, and dense."""
    specs = [*DESIGNS]
    specs.insert(specs.index("minilm"), "minilm:tokens=32")
    if quick:
        specs = [
            "resnet18:side=32,blocks=1",
            "resnet20:blocks=1",
            "vgg16:width=8",
            "mobilenet:side=64,width=8",
            "dilated:length=200,width=32",
            "minilm:tokens=16,layers=1",
            "dinov2:side=56,layers=1",
        ]
    pruned = [f"{spec}{',' if ':' in spec else ':'}density=0.1" for spec in specs]
    return pruned + specs[:: 5 if quick else 1]


def _initialize(net: nn.Module, density: float) -> None:
    """Prunes each layer alone, but neither the first convolution nor depthwise ones."""
    convolutions = [layer for layer in net.modules() if isinstance(layer, nn.Conv1d | nn.Conv2d)]
    spared = convolutions[:1] + [layer for layer in convolutions if layer.groups > 1]
    for layer in net.modules():
        if isinstance(layer, nn.LayerNorm):
            layer.weight.normal_(1, 0.1)
            layer.bias.normal_(0, 0.1)
        if not isinstance(layer, nn.Conv1d | nn.Conv2d | nn.Linear):
            continue
        weights = layer.weight.normal_().view(-1)
        if layer not in spared:
            dropped = round((1 - density) * len(weights))
            weights[weights.abs().topk(dropped, largest=False, sorted=False).indices] = 0
        weights *= len(layer.weight) ** 0.5 / weights.norm()  # Each output keeps its variance.


def export(net: nn.Module, shape: Shape, file: Path | BinaryIO) -> None:
    """As ONNX, for any number of rows."""
    batch = {"x": {0: "rows"}, "y": {0: "rows"}}
    names = {"input_names": ["x"], "output_names": ["y"], "dynamic_axes": batch}
    torch.onnx.export(net, (torch.zeros(2, *shape),), file, opset_version=17, dynamo=False, **names)


class RealNetwork:
    """`spec` is a name and any sizes that differ, such as `minilm:tokens=32,density=0.1`."""

    def __init__(self, spec: str) -> None:
        name, _, settings = spec.partition(":")
        sizes = dict(setting.partition("=")[::2] for setting in settings.split(",") if setting)
        density = float(sizes.pop("density", 1))
        if not 0 < density <= 1:
            raise ValueError(f"density cannot be {density}")
        self.rows = int(sizes.pop("rows", 0))
        if unknown := sizes.keys() - inspect.signature(DESIGNS[name]).parameters.keys():
            raise ValueError(f"{name} has no setting '{unknown.pop()}'")
        with torch.no_grad(), torch.random.fork_rng([]):
            torch.manual_seed(0)
            self.module, self.shape = DESIGNS[name](**{key: int(n) for key, n in sizes.items()})
            _initialize(self.module, density)
            self._calibrate()
        self.module.eval().requires_grad_(False)

    def _calibrate(self) -> None:
        """Gives each batch norm the statistics of some rows, as training would."""
        norms = [m for m in self.module.modules() if isinstance(m, nn.BatchNorm1d | nn.BatchNorm2d)]
        for norm in norms:
            norm.momentum = 1
        if norms:
            self.module(2 * torch.rand(16, *self.shape) - 1)

    def save(self, file: Path) -> None:
        export(self.module, self.shape, file)
