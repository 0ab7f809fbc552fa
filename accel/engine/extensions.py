"""A user's own primitives in the lanes' arithmetic unit.

An engine reports its configuration through 32-bit registers, so it cannot hand over a primitive's code. It
reports a digest of their logic, its `extension`, against which the host checks the primitives that it has.
"""

from __future__ import annotations

import hashlib
from collections.abc import Sequence

from accel.errors import InputError
from accel.ir.format import VALUE_BITS
from accel.ir.primitives import PRIMITIVES, Primitive

ALU = tuple(primitive for primitive in PRIMITIVES.values() if primitive.amaranth)
"""What every engine's arithmetic unit selects from. An extension's primitives follow these."""


def extension_of(primitives: Sequence[Primitive]) -> int:
    """The number that stands for these primitives: the same in every process, and 0 only for none."""
    if not primitives:
        return 0
    from amaranth.hdl import Signal, signed

    operands = [*(Signal(signed(VALUE_BITS), name=name) for name in "ab"), Signal(name="condition")]
    logic: dict[str, object] = {}
    for primitive in primitives:
        if not primitive.name.isidentifier() or primitive.name.lower() in {*PRIMITIVES, *logic}:
            raise InputError(f"a primitive needs a name of its own, in one word, unlike '{primitive.name}'")
        if primitive.amaranth is None:
            raise InputError(f"the primitive '{primitive.name}' needs an `amaranth` form to join an engine")
        logic[primitive.name.lower()] = primitive.amaranth(*operands)
    return int.from_bytes(hashlib.sha256(repr(logic).encode()).digest()[:4]) | 1
