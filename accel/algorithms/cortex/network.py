"""Layers, and the network that names them. One run of its graph takes in one frame."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from accel.algorithms.arguments import Size, count, pair
from accel.algorithms.cortex.space import Axis, Timing
from accel.errors import GraphError
from accel.graph import ops
from accel.graph.ring import history
from accel.graph.tensor import Tensor
from accel.graph.variables import input as graph_input
from accel.ir.format import Format
from accel.quantisation.graph import Graph

FINEST = 15
"""The most bits of brightness that a multiplier takes."""


def brightness(bits: int) -> Format:
    """From 0 for black to 1 for white."""
    return Format(bits, bits, signed=False)


@dataclass(frozen=True, eq=False)
class Layer:
    """A grid of cells. `input` and the cell types make them.

    Args:
        kind: The name of its cell type or input, for messages and kernels.
        features: How many values each cell has.
        y: Where its rows lie in the common space: see `y.positions`.
        x: Where its columns lie.
        timing: After which frames it has a value, and how far in the past that is centred.
        build: Makes its tensor [feature, y, x], when a network is built.
    """

    kind: str
    features: int
    y: Axis
    x: Axis
    timing: Timing
    build: Callable[[Streams], Tensor] = field(repr=False)

    @property
    def shape(self) -> tuple[int, int, int]:
        """(features, rows, columns)."""
        return self.features, self.y.count, self.x.count


def input(
    name: str, size: Size, features: int = 1, *, bits: int = FINEST, format: Format | None = None
) -> Layer:
    """Make a layer that the host sets. Inputs of one aspect ratio cover the same space at any resolution.

    Args:
        name: What `Cortex.set` calls it.
        size: Its side, or (rows, columns).
        features: Its values at each pixel, such as 3 for colour.
        bits: Of the input's brightness, at most 15. 8 is exact for 8-bit video, and faster on a processor.
        format: For numbers other than brightness from 0 to 1. It replaces `bits`.

    Returns:
        The layer.

    Raises:
        GraphError: A size or count is not a positive whole number, or there are too many bits.
    """
    if count(bits, "the number of bits") > FINEST:
        raise GraphError(f"brightness has at most {FINEST} bits, not {bits}")
    format = format or brightness(bits)
    rows, columns = pair(size, "an input's size")
    step = 1 / max(rows, columns)
    tensor = graph_input(name, (count(features, "the number of features"), rows, columns), format)
    y, x = (Axis(step / 2, step, length) for length in (rows, columns))
    return Layer(name, features, y, x, Timing(), lambda streams: tensor)


class Streams:
    """Builds each layer's tensor once, and rings for the layers whose past is read."""

    def __init__(self, names: dict[Layer, str]) -> None:
        self.names = dict(names)
        self.updates: dict[Tensor, Tensor] = {}
        self._values: dict[Layer, Tensor] = {}
        self._histories: dict[tuple[Layer, int], Tensor] = {}

    def value(self, layer: Layer) -> Tensor:
        if layer not in self._values:
            tensor = self._values[layer] = layer.build(self)
            self.names.setdefault(layer, f"{layer.kind}.{len(self._values)}")
            if not isinstance(tensor.op, ops.Input):
                tensor.named(self.names[layer])
        return self._values[layer]

    def recent(self, layer: Layer, frames: int, delay: int = 0) -> Tensor:
        """[feature, frame, y, x]: the layer's last `frames` values up to `delay` runs ago, oldest first.

        A layer is computed in every run, whatever its period, so its readers skip the runs in between.
        """
        span = (frames - 1) * layer.timing.period + 1
        key = (layer, span + delay)
        if key not in self._histories:
            value = self.value(layer)
            name = f"{self.names[layer]}.last{span + delay}"
            self._histories[key], updates = history(name, value, span + delay)
            self.updates |= updates
        return self._histories[key][: span : layer.timing.period].transpose(1, 0, 2, 3)


class Network:
    """The layers that the host can get, and all that they read. One run of its `graph` takes in a frame.

    Args:
        **layers: The layers to get, by name.

    Raises:
        GraphError: One of them is not a layer.
    """

    def __init__(self, /, **layers: Layer) -> None:
        for name, layer in layers.items():
            if not isinstance(layer, Layer):
                raise GraphError(f"a network is made of layers, and '{name}' is a {type(layer).__name__}")
        self.layers = layers
        streams = Streams({layer: name for name, layer in layers.items()})
        values = {name: streams.value(layer) for name, layer in layers.items()}
        outputs = {name: x for name, x in values.items() if getattr(x.op, "name", None) != name}
        self.graph = Graph(outputs, streams.updates)

    def __getitem__(self, name: str) -> Layer:
        if name not in self.layers:
            raise GraphError(f"the network has no layer '{name}', only: {', '.join(self.layers)}")
        return self.layers[name]

    @property
    def warm_up(self) -> int:
        """The frames that it takes until every named layer has had a value."""
        return 1 + max(layer.timing.first for layer in self.layers.values())
