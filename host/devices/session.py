"""A program that is loaded on a device: the part of the interface that moves data and runs."""

from __future__ import annotations

import functools
import os
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike

from accel.errors import DeviceError, InputError
from accel.ir.program import Port, Program
from accel.ir.view import Buffer


@dataclass
class KernelProfile:
    """What one kernel cost in a run: seconds on a processor, cycles on the engine, where they are known."""

    name: str
    macs: int
    seconds: float | None = None
    cycles: int | None = None
    saturated: int | None = None
    stalls: dict[str, int] = field(default_factory=dict)

    def add(self, part: KernelProfile) -> None:
        """Add what a part of the kernel cost."""
        for name in ("seconds", "cycles", "saturated"):
            if (value := getattr(part, name)) is not None:
                setattr(self, name, (getattr(self, name) or 0) + value)
        self.stalls |= {cause: self.stalls.get(cause, 0) + cycles for cause, cycles in part.stalls.items()}


@functools.cache
def _limits(dtype: np.dtype) -> tuple[int, int]:
    return np.iinfo(dtype).min, np.iinfo(dtype).max


Outcome = tuple[dict[str, np.ndarray], int, list[KernelProfile]]
"""Some ports' integers after a run, the values that saturated in it, and its profile if one was taken."""


class Closing:
    """A resource that `with` releases."""

    def close(self) -> None:
        """Release the resource. Closing twice does no harm."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class Session(Closing, ABC):
    """A program with its buffers on a device. `Device.load` makes one.

    Threads may share a session: each method is atomic. To keep other threads out of a sequence of them,
    such as `write`, `run` and `read`, hold `with session.lock:` around it.

    Args:
        program: The program that the session runs.
        lock: A reentrant lock to share with other sessions, if they cannot use their device at once.

    Example:
        >>> x = accel.input("x", (3,), accel.Format(8))
        >>> with accel.open_device("numpy").load(accel.Graph({"y": x * 2}).compile()) as session:
        ...     session(x=[1, 2, 3])["y"].tolist()
        [2.0, 4.0, 6.0]
    """

    _survives_fork = False
    """Whether all of its state is plain memory, which a forked child inherits in working order."""

    def __init__(self, program: Program, lock: threading.RLock | None = None) -> None:
        self.program = program
        self.lock: AbstractContextManager[Any] = lock or threading.RLock()
        self.saturate = False
        """Set this to accept inputs and results that saturate far beyond what calibration saw."""
        self._saturated_inputs = 0
        self._unwritten = set(program.named("input"))
        _sessions.add(self)

    @abstractmethod
    def _upload(self, buffer: Buffer, values: np.ndarray) -> None:
        """Replace a buffer's content with a flat array of its own type, which is not kept."""

    @abstractmethod
    def _download(self, buffer: Buffer) -> np.ndarray:
        """A flat copy of a buffer."""

    @abstractmethod
    def _saturations(self) -> int: ...

    @abstractmethod
    def _execute(self, repeat: int) -> None:
        """What `run` does while it holds the lock."""

    @abstractmethod
    def _profile(self) -> list[KernelProfile]:
        """What `profile` does while it holds the lock."""

    def run(self, repeat: int = 1) -> None:
        """Run the program, and return when it is done.

        Args:
            repeat: How many times. States carry over, and the host is not called in between.

        Raises:
            DeviceError: The device failed during the run.
        """
        with self.lock:
            self._execute(repeat)

    def run_each(
        self, items: Sequence[Any], feed: Callable[[Any], None], collect: Callable[[Any], None]
    ) -> None:
        """Run once for each item. A board moves one run's data while it computes another, if it can.

        Args:
            items: What `feed` and `collect` are called with, in order.
            feed: Sets the same inputs for every item. It may be called before the item before is collected.
            collect: Reads the outputs of an item's run.

        Raises:
            DeviceError: The device failed during a run.
        """
        with self.lock:
            for item in items:
                feed(item)
                self.run()
                collect(item)

    def _run_checked(self) -> None:
        with self.lock:
            if self.saturate or self.program.most_saturations is None:
                return self.run()
            before = self._saturations()
            self.run()
            self.program.check_saturations(self._saturations() - before)

    def profile(self) -> list[KernelProfile]:
        """Run the program once, and measure each kernel.

        Returns:
            Each kernel's name, multiply-adds, and seconds or cycles, in the program's order.
        """
        with self.lock:
            return self._profile()

    @property
    def saturations(self) -> int:
        """How many values have saturated since the program was loaded: the same on every backend."""
        with self.lock:
            return self._saturated_inputs + self._saturations()

    def upload(self, name: str, integers: ArrayLike) -> None:
        """Set an input or a state to integers of its format.

        Args:
            name: The input or state.
            integers: An array of its shape, with any integer type.

        Raises:
            InputError: There is no such input or state, or the shape, the type or a value does not fit it.
        """
        port, values = self.port(name), np.asarray(integers)
        buffer = port.buffer
        if buffer.role == "output":
            raise InputError(f"'{name}' is an output; only inputs and states can be set")
        if values.shape != port.shape:
            raise InputError(f"'{name}' has shape {port.shape}, but the array has shape {values.shape}")
        if values.dtype.kind not in "iu":
            raise InputError(f"'{name}' takes integers, not {values.dtype}; `write` takes real values")
        least, most = _limits(values.dtype)
        if least < buffer.low or most > buffer.high:
            low, high = int(values.min()), int(values.max())
            if low < buffer.low or high > buffer.high:
                raise InputError(f"'{name}' holds {buffer.low} to {buffer.high}, not {low} to {high}")
        with self.lock:
            self._upload(buffer, np.ascontiguousarray(values, buffer.dtype).ravel())
            self._unwritten.discard(name)

    def download(self, name: str) -> np.ndarray:
        """Fetch the integers that a port holds.

        Args:
            name: An input, output or state.

        Returns:
            A new array of the port's shape.

        Raises:
            InputError: There is no such port.
        """
        port = self.port(name)
        with self.lock:
            return self._download(port.buffer).reshape(port.shape)

    def write(self, name: str, values: ArrayLike) -> None:
        """Set an input or a state to real values. Those outside its format saturate, and are counted.

        Args:
            name: The input or state.
            values: An array of its shape, which is rounded to its format.

        Raises:
            InputError: There is no such input or state, the shape differs, or calibration chose the format
                and it would destroy these values. `saturate` lifts the last.
        """
        port, real = self.port(name), np.asarray(values)
        if real.dtype in port.exact_types:
            return self.upload(name, real)
        if real.shape == port.shape and not self.saturate:
            port.check(name, real)
        integers, clipped = port.saturated(port.steps(real))
        with self.lock:
            self.upload(name, integers)
            self._saturated_inputs += clipped

    def read(self, name: str) -> np.ndarray:
        """Fetch the real values that a port holds.

        Args:
            name: An input, output or state.

        Returns:
            A new float64 array of the port's shape.

        Raises:
            InputError: There is no such port.
        """
        return self.port(name).real(self.download(name))

    def __call__(
        self, named: Mapping[str, ArrayLike] | None = None, /, **inputs: ArrayLike
    ) -> dict[str, np.ndarray]:
        """Write real inputs, run once, and read every output. An input that is left out keeps its value.

        Args:
            named: Inputs by name, for names that cannot be keywords.
            **inputs: Inputs by keyword.

        Returns:
            The real values of each output, by name.

        Raises:
            InputError: An array does not fit its input, or an input has never been given. Unless `saturate`
                is set, also if far more values saturate than in calibration.
        """
        with self.lock:
            for name, values in {**(named or {}), **inputs}.items():
                self.write(name, values)
            if self._unwritten:
                raise InputError(f"there is no value for the input '{min(self._unwritten)}'")
            self._run_checked()
            self.program.check_indices(self.read)
            return {name: self.read(name) for name in self.program.results}

    def exchange(self, inputs: Mapping[str, np.ndarray], outputs: Mapping[str, np.ndarray]) -> None:
        """Upload integers, run once, and download into the caller's arrays.

        A processor may work on the arrays themselves, so these ports need not hold their values afterwards.

        Args:
            inputs: Integers for `upload`, by name.
            outputs: Arrays to fill, by name. They must overlap neither the inputs nor each other.

        Raises:
            InputError: A name or an input does not fit the program.
        """
        with self.lock:
            for name, integers in inputs.items():
                self.upload(name, integers)
            self._execute(1)
            for name, array in outputs.items():
                array[...] = self.download(name)

    def outcome(self, ports: Iterable[str], repeat: int = 1, *, profiled: bool = False) -> Outcome:
        """Run, and collect in one step all that a group or a cluster needs from the run.

        Args:
            ports: The names of the ports to download.
            repeat: How many times to run.
            profiled: Whether to profile one run instead.

        Returns:
            The ports' integers, how many values saturated in the run, and its profile or an empty list.
        """
        with self.lock:
            before, profile = self.saturations, []
            if profiled:
                profile = self.profile()
            else:
                self.run(repeat)
            return {name: self.download(name) for name in ports}, self.saturations - before, profile

    def port(self, name: str) -> Port:
        """Look up an input, output or state.

        Args:
            name: Its name in the graph.

        Returns:
            Its buffer, shape and format.

        Raises:
            InputError: There is no such port.
        """
        if name not in self.program.ports:
            raise InputError(f"the program has no port '{name}', only: {', '.join(self.program.ports)}")
        return self.program.ports[name]


class _LostInFork(AbstractContextManager[None]):
    """Replaces the lock of a session that a forked child cannot use, where waiting would never end."""

    def __enter__(self) -> NoReturn:
        raise DeviceError("this session belongs to the process that forked; open a device in the child")

    def __exit__(self, *exception: object) -> None:
        pass


_sessions: weakref.WeakSet[Session] = weakref.WeakSet()


def _after_fork() -> None:
    """A child has none of its parent's other threads: not a driver's, nor one that was amid a call."""
    for session in _sessions:
        lock: Any = session.lock
        if session._survives_fork and not isinstance(lock, _LostInFork) and lock.acquire(blocking=False):
            lock.release()
        else:
            session.lock = _LostInFork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
