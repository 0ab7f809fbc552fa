"""The networks of `benchmarks.accuracy.learning` in PyTorch float32, and their training."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional


def cnn() -> nn.Module:
    first, second = ([nn.Conv2d(*shape, 5), nn.ReLU(), nn.MaxPool2d(2)] for shape in ((1, 16), (16, 32)))
    return nn.Sequential(*first, *second, nn.Flatten(), nn.Dropout(0.25), nn.Linear(512, 10))


class Transformer(nn.Module):
    def __init__(self, width: int = 32) -> None:
        super().__init__()
        self.patches, self.places = nn.Conv2d(1, width, 7, 7), nn.Parameter(torch.randn(16, width) * 0.5)
        options = {"activation": "gelu", "batch_first": True, "norm_first": True}
        self.blocks = nn.Sequential(
            *(nn.TransformerEncoderLayer(width, 4, 64, 0, **options) for _ in range(2))
        )
        self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, 10)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.norm(self.blocks(self.patches(x).flatten(2).mT + self.places)).mean(1))


class ResNet8(nn.Module):
    """MLPerf Tiny's, node by node from its ONNX file, up to the softmax."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.graph = onnx.load(path).graph
        arrays = {x.name: onnx.numpy_helper.to_array(x) for x in self.graph.initializer}
        self.names = [name for name, array in arrays.items() if array.dtype == np.float32]
        self.weights = nn.ParameterList(torch.tensor(arrays[name]) for name in self.names)
        self.nodes = [
            (x.op_type, list(x.input), x.output[0], {a.name: list(a.ints) for a in x.attribute})
            for x in self.graph.node
        ]

    def forward(self, x: Tensor) -> Tensor:
        values = {self.graph.input[0].name: x, **dict(zip(self.names, self.weights))}
        for kind, inputs, output, settings in self.nodes:
            values[output] = x = _node(kind, settings, *(values[name] for name in inputs if name in values))
        return x


def _node(kind: str, settings: dict[str, list[int]], x: Tensor, *others: Tensor) -> Tensor:
    if kind == "Conv":
        top, left, bottom, right = settings.get("pads", [0] * 4)
        if (top, left) != (bottom, right):
            x, top, left = functional.pad(x, (left, right, top, bottom)), 0, 0
        return functional.conv2d(x, *others, stride=settings["strides"], padding=(top, left))
    return {
        "Transpose": lambda: x.permute(settings["perm"]),
        "Relu": x.relu,
        "Add": lambda: x + others[0],
        "AveragePool": lambda: x.mean((2, 3), keepdim=True),
        "Reshape": lambda: x.flatten(1),
        "MatMul": lambda: x @ others[0],
        "Softmax": lambda: x,
    }[kind]()


def stepper(module: nn.Module, optimiser: torch.optim.Optimizer) -> Callable[[np.ndarray, np.ndarray], None]:
    def step(x: np.ndarray, y: np.ndarray) -> None:
        optimiser.zero_grad()
        functional.cross_entropy(module(torch.from_numpy(x).float()), torch.from_numpy(y).long()).backward()
        optimiser.step()

    return step


def trained(
    make: Callable[[], nn.Module],
    x: np.ndarray,
    y: np.ndarray,
    rate: float,
    epochs: int,
    seed: int,
    relative: bool,
) -> Callable[[np.ndarray], np.ndarray]:
    """Adam under a cosine, on batches of 32. Returns what gives the scores."""
    torch.manual_seed(seed)
    module = make()
    scales = {x: x.detach().square().mean().sqrt().item() if relative else 1 for x in module.parameters()}
    optimiser = torch.optim.Adam([{"params": [x], "lr": rate * (scale or 1)} for x, scale in scales.items()])
    batches = [rows for _ in range(epochs) for rows in torch.randperm(len(x)).split(32)]
    schedule, step = (
        torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, len(batches)),
        stepper(module, optimiser),
    )
    for rows in batches:
        step(x[rows], y[rows])
        schedule.step()
    return torch.no_grad()(lambda tested: module.eval()(torch.from_numpy(tested).float()).numpy())
