"""Which temporaries a processor keeps with their channels last.

With channels along the lanes, small pictures fill whole vectors, and a convolution finds its terms side by
side. With few channels, rows make the better vectors. A product can read one layout and write the other, so
the choice is made for each group of buffers that other kernels tie together, by the cost of their plans.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping

from accel.ir.interleaving import Interleaved, Planes, Uses, channel_axis, channels_last
from accel.ir.program import Kernel, Program, kernels
from accel.ir.view import Buffer, View

FEWEST_CHANNELS = 8
"""Half a vector."""

Group = frozenset[Buffer]


def laid_out(program: Program, cost: Callable[[Kernel], float]) -> dict[Kernel, Kernel]:
    """The kernels that change, each with its replacement."""
    turns = dict(kernels(program.steps))
    possible = _possible(program)
    own = {kernel: frozenset(kernel.buffers).intersection(possible) for kernel in turns}
    priced: dict[tuple[Kernel, Group], tuple[Kernel, float]] = {}

    def variant(kernel: Kernel, chosen: Group) -> tuple[Kernel, float]:
        key = kernel, own[kernel] & chosen
        if key not in priced:
            moved = _moved(kernel, {buffer: possible[buffer] for buffer in key[1]})
            priced[key] = moved, turns[kernel] * cost(moved)
        return priced[key]

    def total(chosen: Group, affected: Group) -> float:
        return math.fsum(variant(kernel, chosen)[1] for kernel in turns if own[kernel] & affected)

    chosen = everything = frozenset(possible)
    for group in _groups(list(turns), possible):
        if total(chosen - group, group) <= total(chosen, group):
            chosen -= group
    if total(frozenset(), everything) <= total(chosen, everything):
        return {}
    return {kernel: variant(kernel, chosen)[0] for kernel in turns if own[kernel] & chosen}


def _moved(kernel: Kernel, buffers: Mapping[Buffer, Interleaved]) -> Kernel:
    return channels_last(kernel, channel_axis(kernel, buffers), buffers) if buffers else kernel


def _possible(program: Program) -> dict[Buffer, Interleaved]:
    """The temporaries that have channels, and whose views can all follow if those come last."""
    steps = [kernel for kernel, _ in kernels(program.steps)]
    uses, ports = Uses(steps), {port.buffer for port in program.ports.values()}
    found: dict[Buffer, Interleaved] = {}
    for kernel in steps:
        for view, plane in _channel_strides(kernel, found):
            buffer = view.buffer
            if buffer in found or buffer in ports or buffer.role != "temporary" or plane < 2:
                continue
            sample = max(view.strides) if max(view.strides) > plane else buffer.size
            planes = Planes(plane, sample // plane, sample)
            if planes.channels >= FEWEST_CHANNELS and (moved := planes.interleaved(buffer, uses)):
                found[buffer] = moved
    return found


def _weights_and_signal(kernel: Kernel) -> tuple[View, View] | None:
    factors = kernel.reduction.factors if kernel.reduction else None
    if factors is None:
        return None
    weights, signal = sorted((each.view for each in factors), key=lambda view: view.buffer.role != "constant")
    return (weights, signal) if weights.buffer.role == "constant" else None


def _channel_strides(kernel: Kernel, found: Mapping[Buffer, Interleaved]) -> Iterator[tuple[View, int]]:
    """Views, each with the stride of its channels: those that weights differ for, or that are passed on."""
    if factors := _weights_and_signal(kernel):
        weights, signal = factors
        for view in (signal, *kernel.writes):
            moves = zip(kernel.extents, weights.strides, view.strides)
            yield view, max((own for extent, other, own in moves if extent > 1 and other), default=0)
    elif (axis := channel_axis(kernel, found)) is not None:
        yield from ((view, view.strides[axis]) for view in kernel.writes)


def _mixed(kernel: Kernel) -> Buffer | None:
    """The operand of a product that sums over its channels, which may therefore have another layout."""
    if factors := _weights_and_signal(kernel):
        weights, signal = factors
        moves = zip(kernel.shape, weights.strides, signal.strides)
        if any(extent > 1 and weight and not own for extent, weight, own in moves):
            return signal.buffer
    return None


def _groups(steps: list[Kernel], possible: Mapping[Buffer, Interleaved]) -> list[Group]:
    group_of = {buffer: frozenset([buffer]) for buffer in possible}
    for kernel in steps:
        tied = set(kernel.buffers).intersection(possible) - {_mixed(kernel)}
        joined: Group = frozenset().union(*(group_of[buffer] for buffer in tied))
        group_of |= dict.fromkeys(joined, joined)
    return list(dict.fromkeys(group_of.values()))
