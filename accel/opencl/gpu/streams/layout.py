"""An operand as planes of bytes whose terms are contiguous, which can be copied past the threads."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from accel.ir.axes import coalesced
from accel.ir.expr import apply, load
from accel.ir.placement import round_up
from accel.ir.primitives import AND, SHIFT
from accel.ir.program import Kernel, Store
from accel.ir.view import Buffer, View, dense_strides
from accel.opencl.product import Operand, Product

SECTOR = 32
"""Bytes that memory moves at once. Lines that are laid out anew start at multiples of it."""
CACHE_LINE = 128
LARGEST = 1 << 29
"""Bytes of a plane that is laid out anew."""
MOST_GROWTH = 1.25
"""Of what is kept between runs. Windows that overlap grow more, and are gathered on each run."""


@dataclass(frozen=True)
class Layout:
    """`planes` come least significant first, and are copied `copy_bytes` aligned bytes at a time.

    `kernel` writes them if the operand does not lie so. It runs `once` for each content of an operand that
    no kernel changes, and otherwise before each product.
    """

    planes: tuple[Operand, ...]
    copy_bytes: int
    kernel: Kernel | None = None
    once: bool = False

    @property
    def signs(self) -> list[str]:
        return ["s8" if plane.view.buffer.dtype.kind == "i" else "u8" for plane in self.planes]


def line_pitch(length: int, multiple: int) -> int:
    """The distance between lines. Long ones start with a line of the cache, which costs them little."""
    return round_up(length, CACHE_LINE if length >= 32 * CACHE_LINE else multiple)


def layouts(product: Product, operand: Operand) -> Iterator[Layout]:
    """The operand as it lies, if that will do, and laid out anew unless that gains nothing."""
    view, copy_bytes = operand.view, 0
    *outer, (run, stride) = operand.terms
    if operand.is_byte and stride == 1 and not view.dynamic:
        between = [run, *(step for _, step in outer)] if outer else []
        copy_bytes = math.gcd(16, view.offset, *view.strides[: operand.rank], *between)
    if copy_bytes >= 4:
        yield Layout((operand,), copy_bytes)
    if copy_bytes < 16:
        yield from _anew(product, operand)


def _anew(product: Product, operand: Operand) -> Iterator[Layout]:
    view = operand.view
    axes = [*product.own_batch(operand), *operand.axes]
    extents = [
        *(product.kernel.shape[axis] for axis in axes[: -len(operand.axes)]),
        *operand.extents,
    ]
    term_extents, term_strides = zip(*operand.terms)
    padded = (*extents, line_pitch(operand.depth, SECTOR))
    size, line_strides = math.prod(padded), dense_strides(padded)[:-1]
    if size > LARGEST:
        return
    shape = (*extents, *term_extents)
    offsets = view.dynamic and replace(view.dynamic, strides=(0,) * len(shape))
    value = load(
        View(view.buffer, view.offset, (*(view.strides[axis] for axis in axes), *term_strides), offsets)
    )
    is_fixed = view.buffer.role in ("constant", "input") and not view.dynamic
    once = is_fixed and size <= MOST_GROWTH * view.buffer.size

    stores, planes = [], []
    strides = tuple(dict(zip(axes, line_strides)).get(axis, 0) for axis in range(operand.rank))
    for part in [value] if operand.is_byte else [apply(AND, value, 255), apply(SHIFT, value, 8)]:
        low, high = (-128, 127) if part.low < 0 else (0, 255)
        # A fill keeps the buffer from sharing its place.
        buffer = Buffer("plane", size, low, high, fill=0 if once else None)
        stores.append(Store(View(buffer, 0, (*line_strides, *dense_strides(term_extents))), part))
        planes.append(replace(operand, view=View(buffer, 0, strides), terms=((operand.depth, 1),)))
    yield Layout(tuple(planes), 16, coalesced(Kernel("layout", shape, tuple(stores))), once)
