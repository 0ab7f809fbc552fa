"""Running a chain of image operators on a device."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

import accel
from accel.errors import InputError
from accel.host import cache
from accel.host.devices.base import Device
from accel.host.devices.budget import load_within_budget
from accel.host.devices.compact import compactly
from accel.host.devices.session import Closing, Session
from accel.host.workloads.imaging.chains import RESULT, Chain, CompiledChain, planes
from accel.ir.program import Program


class Pipeline(Closing):
    """A function of images, compiled as one program: only `upload` and `download` move pixels.

    It is compiled at the first upload, and again if the images change shape or depth. Pictures that would
    take too much memory run in strips, with the same result.

    Threads may share a pipeline and call it, with images of any shapes; the calls take turns. To keep other
    threads out from `upload` to `download`, hold `with pipeline.lock:` around the steps.

    Args:
        chain: Takes a tensor for each image, [y, x] or [channel, y, x]. Returns one, or several by name.
        device: Where to run.

    Example:
        >>> with accel.imaging.Pipeline(accel.imaging.dilate, accel.open_device("numpy")) as pipeline:
        ...     pipeline(np.array([[0, 0, 0, 9]], np.uint8)).tolist()
        [[0, 0, 9, 9]]
    """

    def __init__(self, chain: Chain, device: Device) -> None:
        self.chain = chain
        self.device = device
        self.lock = threading.RLock()
        self._session: Session | None = None
        self._shapes_and_types: list[tuple[tuple[int, ...], np.dtype]] = []
        self._has_images = self._has_results = False

    @property
    def session(self) -> Session:
        """The loaded program for the latest images, to profile it or to count its saturations."""
        if self._session is None:
            raise InputError("the pipeline has no images yet; call upload first")
        return self._session

    def upload(self, *images: np.ndarray) -> None:
        """Send images to the device.

        Args:
            *images: One for each parameter of the chain: uint8 or uint16, [y, x] or [y, x, channel].

        Raises:
            InputError: An array is not such an image, or the chain cannot take it.
        """
        with self.lock:
            for name, array in self._inputs(images).items():
                self.session.upload(name, array)
            self._has_images = True

    def run(self) -> None:
        """Run the chain on the uploaded images.

        Raises:
            InputError: None have been uploaded.
        """
        with self.lock:
            if not self._has_images:
                raise InputError("the pipeline has no images yet; call upload first")
            self.session.run()
            self._has_results = True

    def download(self, name: str = RESULT) -> np.ndarray:
        """Fetch a result of the last run.

        Args:
            name: Which one, if the chain returns several.

        Returns:
            The result with its channels last again: uint8 or uint16 if it is an image, else signed numbers.

        Raises:
            InputError: The chain has not run on the latest images, or has no such result.
        """
        with self.lock:
            if not self._has_results:
                raise InputError("the pipeline has no results for these images; call upload and run first")
            return self._finished(name, self.session.download(name))

    def __call__(self, *images: np.ndarray) -> np.ndarray:
        """Run a chain that has one result. This is the quickest way, and leaves nothing on the device.

        Args:
            *images: As for `upload`.

        Returns:
            The result, as from `download`.

        Raises:
            InputError: An array is not an image that the chain can take, or the chain has several results.
        """
        return self._results(images, [RESULT])[RESULT]

    def close(self) -> None:
        """Free the device's memory. The next images compile the chain again."""
        with self.lock:
            if self._session:
                self._session.close()
            self._session, self._has_images, self._has_results = None, False, False

    def _results(self, images: Sequence[np.ndarray], names: Sequence[str] = ()) -> dict[str, np.ndarray]:
        """The named results, or else all, with no copy of the images on the device."""
        with self.lock:
            inputs, session = self._inputs(images), self.session
            ports = {name: session.port(name) for name in names or session.program.named("output")}
            results = {
                name: np.empty(port.shape, self._pixel_types.get(name, port.buffer.dtype))
                for name, port in ports.items()
            }
            session.exchange(inputs, results)
            return {name: self._finished(name, integers) for name, integers in results.items()}

    def _inputs(self, images: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
        """The images by port, as the program takes them. It is compiled if it has to be."""
        arrays = [np.asarray(image) for image in images]
        shapes_and_types = [(array.shape, array.dtype) for array in arrays]
        if self._session is None or shapes_and_types != self._shapes_and_types:
            self.close()
            program, self._names, self._interleaved, self._pixel_types = self._compile(arrays)
            self._session = load_within_budget(self.device, program)
            self._shapes_and_types = shapes_and_types
        self._has_images = self._has_results = False
        return {
            name: planes(array) if array.ndim == 3 and name not in self._interleaved else array
            for name, array in zip(self._names, arrays)
            if name in self.session.program.ports
        }

    def _compile(self, images: Sequence[np.ndarray]) -> CompiledChain:
        from accel.host.workloads.imaging.compiling import compiled_chain

        return compiled_chain(self.chain, images)

    def _finished(self, name: str, integers: np.ndarray) -> np.ndarray:
        if name in self._pixel_types:
            values = integers.astype(self._pixel_types[name], copy=False)
        else:
            values = compactly(integers, self.session.program.ports[name].format)
        if values.ndim != 3 or name in self._interleaved:
            return values
        is_colour = any(shape[2:] == values.shape[:1] for shape, _ in self._shapes_and_types)
        return np.ascontiguousarray(np.moveaxis(values, 0, 2)) if is_colour else values


class OperatorPipeline(Pipeline):
    """One of `accel.imaging`'s operators, with options that are plain values.

    Its program is kept on disk, which spares a short command from importing the compiler.
    """

    def __init__(self, operator: str, options: Mapping[str, object], device: Device) -> None:
        super().__init__(lambda *images: getattr(accel.imaging, operator)(*images, **options), device)
        self._work = operator, dict(options)

    def _compile(self, images: Sequence[np.ndarray]) -> CompiledChain:
        def make() -> tuple[Program, list[Any]]:
            compiled = Pipeline._compile(self, images)
            return compiled.program, list(compiled[1:])

        source = cache.source_digest(*cache.GRAPH_PACKAGES, "algorithms", "host/workloads/imaging")
        key = cache.key_of(self._work, [(image.shape, image.dtype) for image in images], source)
        program, notes = cache.kept_with_notes(key, make)
        return CompiledChain(program, *notes)
