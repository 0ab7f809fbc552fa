"""Running a chain of image operators on a device."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from accel.algorithms.imaging.pixels import UINT8, UINT16, pixel_format
from accel.errors import InputError
from accel.graph.graph import Graph, input
from accel.graph.tensor import Tensor
from accel.host.devices.base import Device
from accel.host.devices.compact import compactly
from accel.host.devices.session import Closing, Session
from accel.host.workloads.imaging.interleaving import interleaved

Chain = Callable[..., Tensor | Mapping[str, Tensor]]

RESULT = "result"

_FORMATS = {"u1": UINT8, "u2": UINT16}


def planes(image: np.ndarray) -> np.ndarray:
    """An array [y, x] or [y, x, channel] as operators see it, with its channels first."""
    if image.dtype.str[1:] not in _FORMATS or image.ndim not in (2, 3) or image.shape[2:] > (4,):
        raise InputError(
            f"an image is uint8 or uint16, and [y, x] or [y, x, up to 4 channels], "
            f"not {image.dtype} of shape {image.shape}"
        )
    return np.moveaxis(image, 2, 0) if image.ndim == 3 else image


def chain_graph(chain: Chain, *images: np.ndarray) -> tuple[Graph, dict[str, np.ndarray]]:
    """The graph of a chain for images like these, and its inputs by name."""
    inputs = {f"image{place or ''}": planes(np.asarray(image)) for place, image in enumerate(images)}
    result = chain(*(input(name, x.shape, _FORMATS[x.dtype.str[1:]]) for name, x in inputs.items()))
    return Graph({RESULT: result} if isinstance(result, Tensor) else result), inputs


class Pipeline(Closing):
    """A function of images, compiled as one program: only `upload` and `download` move pixels.

    The function takes tensors and returns one, or several by name. It is compiled at the first upload, and
    again if the images change shape or depth.
    """

    def __init__(self, chain: Chain, device: Device) -> None:
        self.chain = chain
        self.device = device
        self._session: Session | None = None
        self._kinds: list[tuple[tuple[int, ...], np.dtype]] = []
        self._has_images = self._current = False

    @property
    def session(self) -> Session:
        if self._session is None:
            raise InputError("the pipeline has no images yet; call upload first")
        return self._session

    def _inputs(self, images: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
        """The images by port, as the program takes them. It is compiled if it has to be."""
        arrays = [np.asarray(image) for image in images]
        kinds = [(array.shape, array.dtype) for array in arrays]
        if self._session is None or kinds != self._kinds:
            self._load(arrays)
            self._kinds = kinds
        self._has_images = self._current = False
        return {
            name: planes(array) if array.ndim == 3 and name not in self._interleaved else array
            for name, array in zip(self._names, arrays)
            if name in self.graph.inputs
        }

    def _load(self, images: Sequence[np.ndarray]) -> None:
        self.close()
        self.graph, inputs = chain_graph(self.chain, *images)
        program, self._names, self._interleaved = self.graph.compile(), list(inputs), set[str]()
        if channels := max((len(x) for x in inputs.values() if x.ndim == 3), default=0):
            colour = [
                name for name, x in inputs.items() if name in program.ports and x.shape[:-2] == (channels,)
            ]
            program, self._interleaved = interleaved(program, colour, channels)
        self._session = self.device.load(program)
        formats = {name: pixel_format(tensor) for name, tensor in self.graph.outputs.items()}
        self._types = {
            name: np.dtype(f"u{x.bits // 8}") for name, x in formats.items() if x in (UINT8, UINT16)
        }

    def upload(self, *images: np.ndarray) -> None:
        for name, array in self._inputs(images).items():
            self.session.upload(name, array)
        self._has_images = True

    def run(self) -> None:
        if not self._has_images:
            raise InputError("the pipeline has no images yet; call upload first")
        self.session.run()
        self._current = True

    def download(self, name: str = RESULT) -> np.ndarray:
        """A result, with channels last again: uint8 or uint16 if it is an image, else signed numbers."""
        if not self._current:
            raise InputError("the pipeline has no results for these images; call upload and run first")
        return self._finished(name, self.session.download(name))

    def _finished(self, name: str, integers: np.ndarray) -> np.ndarray:
        if name in self._types:
            values = integers.astype(self._types[name], copy=False)
        else:
            values = compactly(integers, self.session.program.ports[name].format)
        if values.ndim != 3 or name in self._interleaved:
            return values
        is_colour = any(shape[2:] == values.shape[:1] for shape, _ in self._kinds)
        return np.ascontiguousarray(np.moveaxis(values, 0, 2)) if is_colour else values

    def __call__(self, *images: np.ndarray) -> np.ndarray:
        """The result of a function that has one. It is the quickest way, and leaves nothing on the device."""
        inputs, session = self._inputs(images), self.session
        port = session.port(RESULT)
        result = np.empty(port.shape, self._types.get(RESULT, port.buffer.dtype))
        session.exchange(inputs, {RESULT: result})
        return self._finished(RESULT, result)

    def close(self) -> None:
        if self._session:
            self._session.close()
        self._session, self._has_images, self._current = None, False, False
