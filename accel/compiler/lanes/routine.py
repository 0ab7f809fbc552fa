"""Places for the operands of passes: a memory for each load, a slot for each temporary.

The sums are two halves, of which a pass can read one word each. Two temporaries that meet in a pass must
therefore lie in different halves, which is a two-colouring, found by union-find. Within a half, a slot is
used again after its last reader.
"""

from __future__ import annotations

import functools
import itertools
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from accel.compiler.lanes.passes import Matcher, Pass, is_wide
from accel.engine.commands import Clamp, Memory, Source
from accel.ir.expr import Expr, Load, Reduce
from accel.ir.primitives import Primitive
from accel.ir.program import Kernel
from accel.ir.view import Buffer, View

Place = tuple[int, int]
"""A half of the sums, and a slot in it."""

FIRST: Place = (0, 0)
"""Where a reduction's result is: what is drained from the array, or what the lanes have reduced."""


@dataclass(frozen=True, eq=False)
class LaneStep:
    """A pass, ready to be issued over any subtile of a kernel. `loads` gives a view and a plane of it."""

    settings: dict[str, int]
    loads: dict[Memory, tuple[View, int]] = field(default_factory=dict)
    reads: dict[str, Place] = field(default_factory=dict)
    write: Place | None = None
    table: Buffer | None = None
    stores: tuple[View, ...] = ()

    @property
    def drains(self) -> bool:
        return self.settings["a"] == Source.ARRAY

    @property
    def counts_saturations(self) -> bool:
        return self.settings["clamp"] == Clamp.COUNTED

    def loads_of(self, operands: str) -> dict[Memory, tuple[View, int]]:
        """The loads that the named operands read."""
        chosen = [Source(self.settings[name]) for name in operands]
        # A source's name spells its memories: `YZ` is both Y and Z.
        sources = "".join(source.name for source in chosen if source >= Source.X)
        return {memory: load for memory, load in self.loads.items() if memory.name in sources}


@dataclass(frozen=True)
class Routine:
    """`slots` counts the temporaries in each half, and `bits` is the width of the widest."""

    steps: tuple[LaneStep, ...]
    slots: tuple[int, int]
    bits: int

    @functools.cached_property
    def loads(self) -> list[tuple[Memory, View, int]]:
        return list(
            dict.fromkeys((memory, *load) for step in self.steps for memory, load in step.loads.items())
        )

    @functools.cached_property
    def stores(self) -> list[View]:
        return [view for step in self.steps for view in step.stores]


def epilogue(kernel: Kernel, alu: Sequence[Primitive], *, array: bool) -> Routine:
    """The passes from a kernel's reduction, if it has one, to its stores."""
    matcher = Matcher(kernel.values, alu, array=array)
    for store in kernel.stores:
        matcher.compute(store.value).stores.append(store.view)
    # The drain goes first, so that the array can move on while the other passes run.
    passes = sorted(matcher.passes.values(), key=lambda found: not found.from_array)
    first = passes[0].result if array else kernel.reduction
    routine = _placed(passes, first, reserved=0)
    if not array:
        return routine
    partial, bias = kernel.reduction, passes[0].loads.get("b")
    assert partial is not None
    if bias:
        # Partial sums start from the bias, so their range is wider by its own.
        partial = replace(partial, low=partial.low + min(bias.low, 0), high=partial.high + max(bias.high, 0))
    return replace(routine, bits=max(routine.bits, partial.bits))


def reducing(reduction: Reduce, alu: Sequence[Primitive]) -> Routine:
    """The passes of a reduction on the lanes. Slot 0 of each half is left for its results."""
    matcher = Matcher([reduction.body], alu)
    matcher.reduce(reduction)
    routine = _placed(list(matcher.passes.values()), None, reserved=1)
    return replace(routine, bits=max(routine.bits, reduction.bits))


def _placed(passes: list[Pass], first: Expr | None, reserved: int) -> Routine:
    """`first` is already in `FIRST` as the passes begin, and `reserved` slots of each half are taken."""
    passes, half_of = _in_halves(passes, first)
    last_read = {expr: found for found in passes for expr in found.temporaries.values()}
    places: dict[Expr, Place] = {first: FIRST} if first is not None and first in last_read else {}
    slots = [max(reserved, len(places)), reserved]
    homes: dict[Load, Memory] = {}
    steps = []
    for found in passes:
        reads = {name: places[expr] for name, expr in found.temporaries.items()}
        places = {expr: place for expr, place in places.items() if last_read[expr] is not found}
        write = None
        if found.result in last_read and found.result not in found.temporaries.values():
            if found.result not in places:
                half = half_of(found.result)
                slot = next(n for n in itertools.count(reserved) if (half, n) not in places.values())
                places[found.result], slots[half] = (half, slot), max(slots[half], slot + 1)
            write = places[found.result]
        sources, loads = _sources(found, homes)
        steps.append(
            LaneStep(found.settings | sources, loads, reads, write, found.table, tuple(found.stores))
        )
    return Routine(tuple(steps), (slots[0], slots[1]), max((expr.bits for expr in last_read), default=1))


def _in_halves(passes: Sequence[Pass], first: Expr | None) -> tuple[list[Pass], Callable[[Expr], int]]:
    """Two temporaries that one pass reads must lie in different halves. Where they cannot, one is copied."""
    links: dict[Expr, tuple[Expr, int]] = {}

    def find(expr: Expr) -> tuple[Expr, int]:
        """The representative of its group, and 1 if it lies in the other half from that."""
        parity = 0
        while expr in links:
            expr, flip = links[expr]
            parity ^= flip
        return expr, parity

    result = []
    for found in passes:
        pair = list(dict.fromkeys(found.temporaries.values()))
        if len(pair) == 2:
            if find(pair[0]) == find(pair[1]):
                twin = replace(pair[1])
                result.append(Pass(twin, temporaries={"a": pair[1]}))
                found.temporaries = {
                    name: twin if each is pair[1] else each for name, each in found.temporaries.items()
                }
                pair[1] = twin
            (left, left_parity), (right, right_parity) = map(find, pair)
            if left is not right:
                links[right] = (left, left_parity ^ right_parity ^ 1)
        result.append(found)
    anchor, offset = (None, 0) if first is None else find(first)
    return result, lambda expr: find(expr)[1] ^ (offset if find(expr)[0] is anchor else 0)


def _sources(found: Pass, homes: dict[Load, Memory]) -> tuple[dict[str, int], dict[Memory, tuple[View, int]]]:
    """Give each load a memory: where it was before, or the two larger in turn unless it is small."""
    loads: dict[Memory, tuple[View, int]] = {}
    sources: dict[Load, int] = {}

    def spread(load: Load) -> int:
        """The axes along which it moves. A gather counts as moving along all of them once more."""
        moving = sum(stride != 0 for stride in load.view.strides)
        return moving + len(load.view.strides) if load.view.dynamic else moving

    def choosiest_first(load: Load) -> tuple[bool, bool, int]:
        return not is_wide(load), load not in homes, -spread(load)

    for load in sorted(dict.fromkeys(found.loads.values()), key=choosiest_first):
        if is_wide(load):
            loads |= {Memory.Y: (load.view, 0), Memory.Z: (load.view, 1)}
            sources[load] = Source.YZ
            continue
        small = spread(load) < min(len(load.view.strides), 2)
        users = Counter(homes.values())
        larger = [Memory.Y, Memory.X] if users[Memory.X] > users[Memory.Y] else [Memory.X, Memory.Y]
        choices = [Memory.Z, Memory.Y, Memory.X] if small else [*larger, Memory.Z]
        if load in homes:
            choices.insert(0, homes[load])
        homes[load] = memory = next(each for each in choices if each not in loads)
        loads[memory], sources[load] = (load.view, 0), Source[memory.name]
    settings = {name: sources[load] for name, load in found.loads.items()}
    return settings | ({"a": Source.ARRAY} if found.from_array else {}), loads
