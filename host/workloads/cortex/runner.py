"""A network on a device: set its inputs, run it, and get its layers."""

from __future__ import annotations

import copy
import threading
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
from numpy.typing import ArrayLike

from accel.algorithms.cortex.network import FINEST, Network, brightness
from accel.errors import GraphError, InputError
from accel.graph import ops
from accel.graph.lower import Ranges
from accel.graph.tensor import Tensor
from accel.host.devices import Device, open_device
from accel.host.devices.session import Closing
from accel.host.targets.target import Target
from accel.ir.format import Format

Frame = ArrayLike | Mapping[str, ArrayLike]
"""An image, or one for each input by name."""

HEADROOM = 2
"""On top of the graph's own, since a stream runs on far longer than the frames that calibrate it."""


class Cortex(Closing):
    """A loaded network.

    `calibration` is a few typical frames, from which each layer gets its fixed-point format. With None,
    formats cover every possible input instead, at the price of a few bits in each layer that sums.
    """

    def __init__(
        self, network: Network, calibration: Iterable[Frame] | None, device: Device | None = None
    ) -> None:
        self.network = network
        self.program = network.graph.compile(ranges=_ranges(network, calibration))
        self._device = device or open_device()
        self._load()

    def _load(self) -> None:
        """Everything that belongs to one video."""
        self.session = self._device.load(self.program)
        self._unset = set(self.network.graph.inputs)
        self._streaming = threading.Lock()
        self.reset()

    def reset(self) -> None:
        """Start another video. What the rings hold is overwritten before any layer is ready again."""
        self.frames = 0

    def set(self, name: str, image: ArrayLike) -> None:
        """Give an input its next image, as [y, x], [feature, y, x] or [y, x, feature].

        Brightness is real from 0 to 1. `uint8` counts it in 256ths, and `uint16` in 65,536ths.
        """
        self.session.upload(name, _integers(self.network, name, image))
        self._unset.discard(name)

    def run(self) -> None:
        """Take in one frame."""
        if self._unset:
            raise InputError(f"set {', '.join(sorted(self._unset))} before the network runs")
        self.session.run()
        if self.session.saturations:
            raise InputError(
                f"values saturated by frame {self.frames}; calibrate on frames like it, or bound a cell's "
                "values with accel.clip"
            )
        self.frames += 1

    def ready(self, name: str) -> bool:
        """Whether the last frame gave a layer a value."""
        return self.network[name].timing.fires(self.frames - 1)

    def get(self, name: str) -> np.ndarray:
        """A layer's values, as [feature, y, x]: `float32`, or `float64` if they have over 16 bits."""
        if not self.ready(name):
            timing = self.network[name].timing
            raise InputError(
                f"'{name}' has no value after {self.frames} frames; it has one after {timing.first + 1}, "
                f"and after every {timing.period} more"
            )
        integers, step = self.session.download(name), 2.0 ** -self.program.ports[name].format.fraction
        return np.multiply(integers, step, dtype=np.result_type(integers, np.float32))

    def stream(self, frames: Iterable[Frame], *names: str) -> Iterator[dict[str, np.ndarray]]:
        """Run a video from its start. Each frame yields the layers (or those `names`) that are ready."""
        if not self._streaming.acquire(blocking=False):
            # Waiting could last for ever, as the other stream may be paused until this one yields.
            other = copy.copy(self)
            other._load()
            with other:
                yield from other.stream(frames, *names)
            return
        try:
            self.reset()
            for frame in frames:
                for name, image in _named(self.network, frame).items():
                    self.set(name, image)
                self.run()
                yield {name: self.get(name) for name in names or self.network.layers if self.ready(name)}
        finally:
            self._streaming.release()

    def close(self) -> None:
        self.session.close()


def _ranges(network: Network, calibration: Iterable[Frame] | None) -> Ranges:
    if calibration is None:
        for tensor in network.graph.tensors:
            if isinstance(tensor.op, ops.Ldexp) and tensor.op.format is None:
                raise GraphError(
                    f"{tensor.source}: a quotient, root or exponential needs calibration frames or a format"
                )
        return {}
    ranges = network.graph.calibrate(_samples(network, calibration))
    return {x: (min(low, low * HEADROOM), max(high, high * HEADROOM)) for x, (low, high) in ranges.items()}


def target(network: Network, frames: Iterable[Frame], *, calibrate: bool = True) -> Target:
    """The network at the last of the frames, for `accel check`, `sim` and `report`.

    The rings are among the target's inputs, filled by the earlier frames.
    """
    frames = list(frames)
    *earlier, last = _samples(network, frames)
    ranges = _ranges(network, frames if calibrate else None)
    program = network.graph.compile(ranges=ranges)
    with open_device("numpy").load(program) as session:
        for sample in earlier:
            session(**sample)
        states = {name: session.read(name) for name in program.named("state")}
    return Target(program, states | last, network.graph, ranges=ranges)


def _samples(network: Network, frames: Iterable[Frame]) -> Iterator[dict[str, np.ndarray]]:
    seen = 0
    for frame in frames:
        seen += 1
        yield {
            name: _format(network.graph.inputs[name]).real(_integers(network, name, image))
            for name, image in _named(network, frame).items()
        }
    if seen < network.warm_up:
        raise InputError(f"the network needs {network.warm_up} frames to fill its layers, not {seen}")


def _named(network: Network, frame: Frame) -> Mapping[str, ArrayLike]:
    inputs = list(network.graph.inputs)
    named = frame if isinstance(frame, Mapping) else dict.fromkeys(inputs[:1], frame)
    if set(named) != set(inputs):
        raise InputError(f"each frame needs an image for each input by name: {', '.join(inputs)}")
    return named


def _format(tensor: Tensor) -> Format:
    assert isinstance(tensor.op, ops.Input) and tensor.op.format
    return tensor.op.format


def _integers(network: Network, name: str, image: ArrayLike) -> np.ndarray:
    if name not in network.graph.inputs:
        raise InputError(f"the network has no input '{name}', only: {', '.join(network.graph.inputs)}")
    tensor, values = network.graph.inputs[name], np.asarray(image)
    format = _format(tensor)
    if values.shape not in (tensor.shape, tensor.shape[1:]):
        if values.shape != (*tensor.shape[1:], len(tensor)):
            raise InputError(f"'{name}' has shape {tensor.shape}, but the image has shape {values.shape}")
        values = values.transpose(2, 0, 1)
    if format == brightness(min(format.bits, FINEST)) and values.dtype in (np.uint8, np.uint16):
        extra = format.bits - 8 * values.itemsize
        steps = values.astype(np.int16) << extra if extra > 0 else values >> -extra
        return np.broadcast_to(steps, tensor.shape)
    low, high = format.real([format.low, format.high + 1])
    if not low - 1e-6 <= values.min() <= values.max() <= high + 1e-6:
        raise InputError(f"'{name}' holds {low:g} to {high:g}, not {values.min():g} to {values.max():g}")
    return np.broadcast_to(format.quantize(values), tensor.shape)
