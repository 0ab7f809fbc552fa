"""A network on a device: set its inputs, run it, and get its layers."""

from __future__ import annotations

import copy
import threading
from collections.abc import Iterable, Iterator, Mapping
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from accel.algorithms.cortex.network import FINEST, Network, brightness
from accel.errors import GraphError, InputError
from accel.graph import ops
from accel.graph.computation import Ranges
from accel.graph.lower import expanded
from accel.graph.tensor import Tensor
from accel.host import cache
from accel.host.devices import Device, open_device
from accel.host.devices.session import Closing
from accel.host.graph_keys import graph_key
from accel.host.targets.target import Target
from accel.ir.format import Format
from accel.ir.program import Program
from accel.quantisation.compiling import for_stream, with_headroom

Frame = ArrayLike | Mapping[str, ArrayLike]
"""An image, or one for each input by name."""

FEWEST_KEPT_PIXELS = 50_000
"""In all of the frames of a calibration. Fewer take hardly any time."""


class Cortex(Closing):
    """A network that is loaded on a device.

    `set`, `run` and `get` follow one video, so they are for one thread at a time. Any number of threads may
    call `stream`.

    Args:
        network: The network.
        calibration: At least `network.warm_up` frames, from which each layer gets its fixed-point
            format, and on the last of which it is measured against float64. With None, formats cover every
            possible input instead, at the price of a few bits in each layer that sums.
        device: Where to run. By default, what `open_device()` gives.

    Raises:
        InputError: The frames are too few or do not fit the inputs, or a quotient, root or exponential has
            neither them nor a format.
        PrecisionError: A layer cannot be made right on the frames.

    Example:
        >>> pooled = accel.cortex.max_pool(accel.cortex.input("image", 2), 2)
        >>> network = accel.cortex.Network(pooled=pooled)
        >>> with accel.cortex.Cortex(network, None, accel.open_device("numpy")) as model:
        ...     [layers["pooled"].item() for layers in model.stream([[[0, 0.25], [0.5, 0]]])]
        [0.5]
    """

    def __init__(
        self, network: Network, calibration: Iterable[Frame] | None, device: Device | None = None
    ) -> None:
        self.network = network
        if calibration is None:
            self.program = network.graph.compile(ranges=_ranges(network, None))
        else:
            self.program = _calibrated(network, list(_samples(network, calibration)))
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
        """Give an input its next image.

        Args:
            name: The input's name.
            image: [y, x], [feature, y, x] or [y, x, feature]. Brightness is real from 0 to 1. `uint8` counts
                it in 256ths, and `uint16` in 65,536ths.

        Raises:
            InputError: There is no such input, or the image's shape or values do not fit it.
        """
        self.session.upload(name, _integers(self.network, name, image))
        self._unset.discard(name)

    def run(self) -> None:
        """Take in one frame.

        Raises:
            InputError: An input has not been set, or values outgrew the calibrated formats.
        """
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
        """Ask whether a layer can be got.

        Args:
            name: The layer's name in the network.

        Returns:
            Whether the last frame gave it a value.

        Raises:
            GraphError: The network has no such layer.
        """
        return self.network[name].timing.fires(self.frames - 1)

    def get(self, name: str) -> np.ndarray:
        """Fetch a layer's values after the last frame.

        Args:
            name: The layer's name in the network.

        Returns:
            [feature, y, x]: `float32`, or `float64` if they have over 16 bits.

        Raises:
            InputError: There is no such layer, or it is not ready.
        """
        if not self.ready(name):
            timing = self.network[name].timing
            raise InputError(
                f"'{name}' has no value after {self.frames} frames; it has one after {timing.first + 1}, "
                f"and after every {timing.period} more"
            )
        integers, port = self.session.download(name), self.program.ports[name]
        if port.floating:
            return port.real(integers)
        return np.multiply(integers, 2.0**-port.format.fraction, dtype=np.result_type(integers, np.float32))

    def stream(self, frames: Iterable[Frame], *names: str) -> Iterator[dict[str, np.ndarray]]:
        """Run a video from its start. A stream that begins while another is open gets a session of its own.

        Args:
            frames: Each an image as for `set` or, with several inputs, a dictionary of images by name.
            *names: The layers to fetch. By default, all.

        Returns:
            An iterator that gives, for each frame, those of the layers that are ready, by name.

        Raises:
            InputError: As for `set` and `run`.
        """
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
        """Free the device's memory."""
        self.session.close()


def _calibrated(network: Network, samples: list[dict[str, np.ndarray]]) -> Program:
    """Calibrating runs every frame in float64, so the program for large ones is kept on disk."""
    make = partial(for_stream, network.graph, samples)
    is_large = sum(image.size for sample in samples for image in sample.values()) >= FEWEST_KEPT_PIXELS
    key = graph_key(network.graph, "stream", samples) if is_large else None
    return cache.kept_program(key, make) if key else make()


def _ranges(network: Network, calibration: Iterable[Frame] | None) -> Ranges:
    if calibration is None:
        for tensor in expanded(network.graph, {}).tensors:
            if isinstance(tensor.op, ops.Ldexp) and tensor.op.format is None:
                raise GraphError(
                    f"{tensor.source}: a quotient, root or exponential needs calibration frames or a format"
                )
        return {}
    return with_headroom(network.graph.calibrate(_samples(network, calibration)))


def target(network: Network, frames: Iterable[Frame], *, calibrate: bool = True) -> Target:
    """Make a network into a target for `accel check`, `sim` and `report`.

    Args:
        network: The network.
        frames: At least `network.warm_up` frames, as for `Cortex.stream`.
        calibrate: Whether the frames also decide the formats. Otherwise those cover every possible input.

    Returns:
        The run that takes in the last frame. The rings are among its inputs, filled by the earlier frames.

    Raises:
        InputError: The frames are too few, or do not fit the inputs.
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
