"""Small helpers that every component uses."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable, Sequence
from typing import Any

from amaranth.hdl import Module, Mux, Signal, Value
from amaranth.lib import data, fifo, memory, stream

NARROW_QUEUE_BITS = 8
"""A queue up to this wide is read without a register."""
CHAINED_CHOICES = 8
"""The choices that `selected` takes in one chain. Synthesis flattens a longer one into more logic."""


def registered(m: Module, value: Any, name: str, shape: Any = None) -> Signal:
    """`value` one cycle later. Like all data registers it has no reset."""
    result = Signal(Value.cast(value).shape() if shape is None else shape, name=name, reset_less=True)
    m.d.sync += result.eq(value)
    return result


def delayed(m: Module, value: Any, cycles: int, name: str) -> Any:
    for cycle in range(cycles):
        value = registered(m, value, f"{name}_{cycle + 1}")
    return value


def flag_pipeline(m: Module, flag: Any, cycles: int, name: str) -> Signal:
    """Bit `i` is `flag` as it was `i` cycles ago. Reset clears the history."""
    history, stages = Signal(cycles, name=f"{name}_history"), Signal(cycles + 1, name=name)
    m.d.comb += stages.eq(history << 1 | flag)
    m.d.sync += history.eq(stages)
    return stages


def named(m: Module, value: Any, name: str, shape: Any = None) -> Signal:
    """A wire, so that an expression is built once and shows in waveforms."""
    result = Signal(Value.cast(value).shape() if shape is None else shape, name=name)
    m.d.comb += result.eq(value)
    return result


def kept(m: Module, value: Any, name: str) -> Signal:
    """A wire that synthesis must keep. It would otherwise share logic into a decision with a large fan-out,
    and make it several levels deeper than it is."""
    result = Signal(name=name, attrs={"keep": 1})
    m.d.comb += result.eq(value)
    return result


def pick(index: Value, choices: Sequence[Any]) -> Any:
    """`choices[index]` as a tree of two-way choices. An index past the end gives any of them."""
    for bit in index:
        pairs = zip(choices[::2], [*choices[1::2], choices[-1]])
        choices = [even if odd is even else Mux(bit, odd, even) for even, odd in pairs]
    return choices[0]


def steered(m: Module, steer: Any, pairs: Sequence[tuple[Any, Any, Any]], name: str) -> Signal:
    """Of the one `(active, first, second)` that is active, the second if `steer` is set and else the first.

    With none active, every bit is `steer`. The wire that carries the choice from pair to pair also carries
    `steer`, so a pair costs one LUT of four inputs for each bit, where a tree of two-way choices takes two.
    """
    width = len(pairs[0][1])
    value = steer.replicate(width)
    for place, (active, first, second) in enumerate(pairs):
        value = named(m, Mux(active, value & second | ~value & first, value), f"{name}_{place}", width)
    return value


def selected(m: Module, index: Value, choices: Sequence[Value | None], name: str) -> Any:
    """`choices[index]` of wide values, with `index` as it was a cycle ago. It never names a None."""
    return functools.reduce(operator.or_, selected_in_parts(m, index, choices, name))


def selected_in_parts(m: Module, index: Value, choices: Sequence[Value | None], name: str) -> list[Any]:
    """As `selected`, but still to be ORed together: a part for each chain, all zero but one."""
    if len(choices) == 1:
        return [choices[0]]
    padded = [*choices, None]
    evens = [even for even in range(0, len(choices), 2) if padded[even] is not None]
    parts = []
    for first in range(0, len(evens), CHAINED_CHOICES // 2):
        chain = evens[first : first + CHAINED_CHOICES // 2]
        steer = registered(m, index.matches(*(even + 1 for even in chain)), f"{name}_odd{first}")
        pairs = [
            (
                registered(m, index[1:] == even // 2, f"{name}_pair{even}"),
                padded[even],
                padded[even] if padded[even + 1] is None else padded[even + 1],
            )
            for even in chain
        ]
        parts.append(steered(m, steer, pairs, f"{name}_{first}"))
    return parts


def rotated(m: Module, values: Sequence[Any], amounts: Sequence[Value], name: str) -> list[Any]:
    """Element `i` of the result is `values[i + amounts[i]]`, cyclically.

    The amounts must all be equal, or all lead to the same element.
    """
    for power in range(len(amounts[0])):
        moved = [*values[1 << power :], *values[: 1 << power]]
        values = [
            named(m, Mux(amount[power], far, near), f"{name}_{power}_{i}")
            for i, (amount, far, near) in enumerate(zip(amounts, moved, values))
        ]
    return list(values)


def either(choices: Iterable[tuple[Any, Any]]) -> Any:
    """The value whose condition holds, of at most one, or else 0."""
    result: Any = 0
    for condition, value in choices:
        result = result | Mux(condition, value, 0)
    return result


def ram(m: Module, name: str, shape: Any, depth: int) -> tuple[Any, Any]:
    """The write and read port of a block RAM. No word is ever read in the cycle that writes it.

    Read data comes late in the cycle, so users put it straight into a register.
    """
    attributes = {"ram_style": "block", "no_rw_check": 1}
    m.submodules[name] = block = memory.Memory(shape=shape, depth=depth, init=[], attrs=attributes)
    return block.write_port(), block.read_port()


def delay_line(m: Module, value: Any, cycles: int, name: str) -> Signal:
    """As `delayed` by three cycles or more, but through a RAM, which spares a wide value's flip-flops."""
    place = Signal(range(cycles - 1), name=f"{name}_place")
    write, read = ram(m, name, value.shape(), 1 << len(place))
    m.d.sync += place.eq(place + 1)
    m.d.comb += [
        write.en.eq(1),
        write.addr.eq(place),
        write.data.eq(value),
        read.addr.eq(place - (cycles - 2)),
    ]
    return registered(m, read.data, f"{name}_late")


def queue(m: Module, name: str, layout: Any, depth: int) -> tuple[stream.Interface, stream.Interface]:
    """The input and the output of a first-in, first-out queue.

    A wide one is registered on both sides: it takes two cycles, and shows new room a cycle late.
    """
    width = data.Layout.cast(layout).size if isinstance(layout, data.Layout) else layout
    kind = fifo.SyncFIFOBuffered if width > NARROW_QUEUE_BITS else fifo.SyncFIFO
    m.submodules[name] = block = kind(width=width, depth=depth)
    room = Signal(name=f"{name}_room", init=1)
    into, out = (stream.Signature(layout).create(path=(name, end)) for end in ("in", "out"))
    m.d.comb += [
        block.w_data.eq(into.payload),
        block.w_en.eq(fires(into)),
        into.ready.eq(room if width > NARROW_QUEUE_BITS else block.w_rdy),
        out.payload.eq(block.r_data),
        out.valid.eq(block.r_rdy),
        block.r_en.eq(out.ready),
    ]
    m.d.sync += room.eq(Mux(fires(into), block.level < depth - 1, block.level < depth))
    return into, out


def fires(channel: Any) -> Any:
    """Whether a stream moves a value in this cycle."""
    return channel.valid & channel.ready


def multiple(value: Any, small: Any) -> Any:
    """`value * small` by shifts and adds, so that no multiplier block is spent on it."""
    if isinstance(small, int):
        return sum(value << bit for bit in range(small.bit_length()) if small >> bit & 1)
    return sum((value & bit.replicate(len(value))) << power for power, bit in enumerate(small))
