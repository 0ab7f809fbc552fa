"""OpenCL C under construction, and the routines that it becomes."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import resources

import numpy as np

from accel.ir.view import Buffer

C_TYPES = {
    "int8": "char",
    "uint8": "uchar",
    "int16": "short",
    "uint16": "ushort",
    "int32": "int",
    "int64": "long",
}


class UnsignedShorts(Buffer):
    """A processor keeps such values in 16 bits, and other backends in 32."""

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(np.uint16)


def word_table(name: str, words: np.ndarray) -> Buffer:
    """A constant that routines read as `int`, whatever its values."""
    return Buffer(name, words.size, -(1 << 31), (1 << 31) - 1, "constant", words)


def c_type(buffer: Buffer) -> str:
    return C_TYPES[buffer.dtype.name]


def is_exchangeable(buffer: Buffer) -> bool:
    """Whether an array of the caller's may stand in for the buffer, so that no margin lies around it.

    Nothing checks such an input's values, so its type must hold no others than the buffer does.
    """
    if buffer.role == "input":
        limits = np.iinfo(buffer.dtype)
        return (buffer.low, buffer.high) == (limits.min, limits.max)
    return buffer.role == "output"


def linear(indices: Iterable[str], strides: Iterable[int], offset: int = 0) -> str:
    """The C expression `offset + sum(index * stride)`."""
    terms = [
        index if stride == 1 else f"{index} * {stride}"
        for index, stride in zip(indices, strides)
        if stride and index != "0"
    ]
    return " + ".join([*terms, str(offset)] if offset or not terms else terms)


def library(*names: str) -> str:
    """The hand-written OpenCL C that generated code calls."""
    return "".join(resources.files(__package__).joinpath(name).read_text() for name in names)


@dataclass(frozen=True)
class Routine:
    """A function of `buffers` that is called once for each `task`, in any order.

    On a graphics processor a task is a group of `threads`. A task has `scratch` bytes to itself.
    `helpers` are functions that it calls. One that runs `once` prepares what no kernel changes, when the
    program is loaded and after an upload of one of its buffers. On a processor, whole vectors may be read
    across the ends of the `overread` buffers, even if `is_exchangeable` holds for them.
    """

    parameters: str
    body: str
    buffers: tuple[Buffer, ...]
    tasks: int
    threads: int = 1
    scratch: int = 0
    helpers: tuple[str, ...] = ()
    once: bool = False
    overread: frozenset[Buffer] = frozenset()
    registers: int = 0
    """The most that a thread may use on an NVIDIA card, or 0 to leave that to the assembler."""


def distinct(routines: Sequence[Routine]) -> tuple[list[Routine], list[int]]:
    """One routine for each different text, and every routine's place among them."""
    places: dict[tuple[str, str, int], int] = {}
    functions: list[Routine] = []
    numbers = []
    for routine in routines:
        key = (routine.parameters, routine.body, routine.threads)
        if key not in places:
            places[key] = len(functions)
            functions.append(routine)
        numbers.append(places[key])
    return functions, numbers


class Code:
    """The body of a routine. Its text names no buffer, so that layers of one shape share a function."""

    def __init__(self, index_type: str = "long") -> None:
        self.index_type = index_type
        self.overread: set[Buffer] = set()
        self.local: dict[Buffer, str] = {}
        """Pointers to the buffers that a group of threads keeps in its local memory."""
        self._lines: list[str] = []
        self._depth = 1
        self._pointers: dict[Buffer, str] = {}
        self._numbers = itertools.count()

    def line(self, *lines: str) -> None:
        self._lines += ["    " * self._depth + line for line in lines]

    def name(self, stem: str) -> str:
        return f"{stem}{next(self._numbers)}"

    def let(self, kind: str, value: object, stem: str = "v") -> str:
        """Declare a variable, and return its name."""
        name = self.name(stem)
        self.line(f"{kind} {name} = {value};")
        return name

    def index(self, value: object) -> str:
        return self.let(self.index_type, value, "i")

    def pointer(self, buffer: Buffer) -> str:
        return self.local.get(buffer) or self._pointers.setdefault(buffer, f"b{len(self._pointers)}")

    def space(self, buffer: Buffer) -> str:
        return "__local" if buffer in self.local else "__global"

    @contextmanager
    def block(self, header: str = "") -> Iterator[None]:
        self.line(f"{header} {{".lstrip())
        self._depth += 1
        yield
        self._depth -= 1
        self.line("}")

    @contextmanager
    def loop(self, start: object, stop: object, step: object = 1, *, unroll: int = 1) -> Iterator[str]:
        """A counted loop. Compilers unroll it only as often as asked, which keeps building quick."""
        index = self.name("i")
        self.line(f"#pragma unroll {unroll}")
        with self.block(f"for ({self.index_type} {index} = {start}; {index} < {stop}; {index} += {step})"):
            yield index

    def unravel(self, flat: str, extents: Sequence[int]) -> list[str]:
        """The row-major indices of a flat index, which lies within the extents."""
        unsigned = f"(u{'int' if math.prod(extents) < 1 << 31 else 'long'})({flat})"
        indices = []
        for axis, extent in enumerate(extents):
            inner = math.prod(extents[axis + 1 :])
            quotient = f"{unsigned} / {inner}" if inner > 1 else unsigned
            wraps = math.prod(extents[:axis]) > 1
            indices.append(self.index(f"{quotient} % {extent}" if wraps else quotient) if extent > 1 else "0")
        return indices

    @property
    def text(self) -> str:
        return "\n".join(self._lines)

    def routine(self, tasks: int) -> Routine:
        parameters = "".join(
            f", __global {c_type(buffer)} *restrict {name}" for buffer, name in self._pointers.items()
        )
        return Routine(parameters, self.text, tuple(self._pointers), tasks, overread=frozenset(self.overread))
