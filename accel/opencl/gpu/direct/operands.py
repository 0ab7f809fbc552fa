"""The words of four terms that a thread gives to the tensor cores, and where it finds them.

A sum takes its terms in any order. So of each step's terms, the four threads that share a line take a quarter
each, which lies together in memory.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from accel.ir.placement import ceil_div
from accel.opencl.gpu.elements import WIDEST
from accel.opencl.product import Operand
from accel.opencl.source import Code, linear

WORD = 4
"""Bytes, or the terms of one plane that they hold."""
SHARERS = 4
"""The threads that share a line."""

Byte = tuple[str, int]
"""A variable that holds a word, and a place in that."""

Planes = list[list[str]]
"""The words of one line, in each plane of bytes."""


def signs_of(operand: Operand) -> tuple[str, ...]:
    """The type of each plane's bytes, the least significant first."""
    return {"int8": ("s8",), "uint8": ("u8",), "int16": ("u8", "s8")}[operand.view.buffer.dtype.name]


@dataclass(frozen=True)
class Runs:
    """An operand's terms as stretches of memory, which are read in steps of `length` elements.

    A run holds the axes of terms from `first_axis` on. It may have gaps, and ends with a whole step. The
    other operand has zeros there.
    """

    operand: Operand
    first_axis: int
    length: int

    @classmethod
    def of(cls, operand: Operand, length: int) -> Iterator[Runs]:
        """Every choice of runs in which no two terms share an element."""
        reach = 0
        for axis, (extent, stride) in reversed(list(enumerate(operand.terms))):
            if stride <= reach or (reach == 0 and stride != 1):
                return
            reach += (extent - 1) * stride
            yield cls(operand, axis, length)

    @cached_property
    def outer(self) -> tuple[tuple[int, int], ...]:
        return self.operand.terms[: self.first_axis]

    @cached_property
    def steps_of_run(self) -> int:
        reach = sum((extent - 1) * stride for extent, stride in self.operand.terms[self.first_axis :])
        return ceil_div(reach + 1, self.length)

    @cached_property
    def steps(self) -> int:
        return self.steps_of_run * math.prod(extent for extent, _ in self.outer)

    @cached_property
    def load_bytes(self) -> int:
        """Those of the widest load that is always aligned."""
        view, outer = self.operand.view, (stride for _, stride in self.outer)
        elements = math.gcd(self.length // SHARERS, view.offset, *view.strides[: self.operand.rank], *outer)
        return min(elements * view.buffer.dtype.itemsize, WIDEST)

    @property
    def places(self) -> np.ndarray:
        """Where each term comes among all the elements that are read."""
        runs = self.operand.offsets.reshape(self.steps // self.steps_of_run, -1)
        return (np.arange(len(runs))[:, None] * self.steps_of_run * self.length + runs[0]).ravel()

    def offset(self, code: Code, step: str) -> str:
        """The distance of a step's first element from the first term."""
        extents, strides = zip(*self.outer, (self.steps_of_run, self.length))
        return code.index(linear(code.unravel(step, extents), strides))


def load_words(code: Code, address: str, size: int, load_bytes: int, space: str = "__global") -> list[str]:
    """The words of `size` bytes at an address, which is a multiple of `load_bytes`."""
    count, words = load_bytes // WORD, []
    kind = f"uint{count}" if count > 1 else "uint"
    for part in range(size // load_bytes):
        name = code.let(kind, f"(({space} {kind} *)({address}))[{part}]")
        words += [f"{name}.s{at}" for at in range(count)] if count > 1 else [name]
    return words


def split(code: Code, elements: Sequence[Sequence[Byte]]) -> Planes:
    """The planes of a line, given the bytes of each of its terms."""
    fours = [elements[first : first + WORD] for first in range(0, len(elements), WORD)]
    return [
        [_joined(code, [each[plane] for each in four]) for four in fours] for plane in range(len(elements[0]))
    ]


def elements_of(words: Sequence[str], size: int) -> list[list[Byte]]:
    """The bytes of each element of `size` bytes in some words."""
    places = [(word, place) for word in words for place in range(WORD)]
    return [places[first : first + size] for first in range(0, len(places), size)]


def _joined(code: Code, parts: Sequence[Byte]) -> str:
    """A word of four bytes, which come from at most two words, or from the same place in four."""
    words = list(dict.fromkeys(word for word, _ in parts))
    if len(words) == 1:
        return words[0]
    if len(words) == 2:
        choice = sum(words.index(word) * WORD + place << 4 * at for at, (word, place) in enumerate(parts))
        return code.let("uint", f"pick_bytes({words[0]}, {words[1]}, {choice:#x})")
    # Each pair also serves the neighbouring place, so the compiler makes it only once.
    half, place = divmod(parts[0][1], 2)
    pairs = (f"pick_bytes({a}, {b}, {0x5140 + 0x2222 * half:#x})" for a, b in (words[:2], words[2:]))
    return code.let("uint", f"pick_bytes({', '.join(pairs)}, {0x5410 + 0x2222 * place:#x})")
