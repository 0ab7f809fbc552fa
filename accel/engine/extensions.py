"""A user's own additions to an engine: primitives for the lanes, a multiplier for the array, and units.

An engine reports its configuration through 32-bit registers, so it cannot hand over their code. It reports a
digest of their logic, its `extension`, against which the host checks the additions that it has.
"""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeAlias

from accel.engine.units import CustomUnit
from accel.errors import InputError
from accel.ir.format import VALUE_BITS
from accel.ir.primitives import PRIMITIVES, Primitive

if TYPE_CHECKING:
    from accel.ir.multiplier import Multiplier

Addition: TypeAlias = "Primitive | Multiplier | CustomUnit"

ALU = tuple(primitive for primitive in PRIMITIVES.values() if primitive.amaranth)
"""What every engine's arithmetic unit selects from. An extension's primitives follow these."""

DIGESTED_LANES = 4
"""A unit's digest is that of its block for this many lanes, so that it holds as other settings change."""


def extension_of(additions: Sequence[Addition]) -> int:
    """The number that stands for these additions: the same in every process, and 0 only for none."""
    if not additions:
        return 0
    logic: dict[str, str] = {}
    for each in additions:
        if not each.name.isidentifier() or each.name.lower() in {*PRIMITIVES, *logic}:
            kind = "unit" if isinstance(each, CustomUnit) else type(each).__name__.lower()
            raise InputError(f"a {kind} needs a name of its own, in one word, unlike '{each.name}'")
        logic[each.name.lower()] = _logic(each)
    text = ", ".join(f"{name!r}: {each}" for name, each in logic.items())
    return int.from_bytes(hashlib.sha256(f"{{{text}}}".encode()).digest()[:4]) | 1


def is_same(one: Primitive, other: Primitive) -> bool:
    """Whether two primitives are the same hardware, as they are if one script has been run twice."""
    return one is other or (one.name == other.name and bool(one.amaranth) and _logic(one) == _logic(other))


@functools.lru_cache(maxsize=64)
def _logic(addition: Addition) -> str:
    from amaranth.hdl import Signal, signed

    if isinstance(addition, CustomUnit):
        from amaranth.back import rtlil

        sizes = addition.results, addition.result_bits, addition.setting_bits
        return f"{sizes} {rtlil.convert(addition.block(DIGESTED_LANES), emit_src=False)}"
    primitive = addition if isinstance(addition, Primitive) else addition.primitive
    if primitive.amaranth is None:
        raise InputError(f"the primitive '{primitive.name}' needs an `amaranth` form to join an engine")
    operands = [*(Signal(signed(VALUE_BITS), name=name) for name in "ab"), Signal(name="condition")]
    return repr(primitive.amaranth(*operands))
