"""The fewest lanes with which each node finishes a run within an interval."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator, Sequence

from accel.dataflow.circuits.datapath import factors_of
from accel.dataflow.circuits.lanes import Folding
from accel.dataflow.circuits.products import FEWEST_ROWS
from accel.dataflow.network import nodes
from accel.dataflow.network.nodes import Calculation, Node, Stream
from accel.dataflow.planning.stages import Stage
from accel.ir.placement import ceil_div
from accel.ir.view import Shape

WIDEST_PORT_BITS = 1024
MOST_LANES = 1 << 14
"""Of one stage. No FPGA holds more."""

TERM_LUTS = 30
"""Roughly what one term of a reduction costs. Lanes are chosen by such figures, and then counted properly."""
UNPAIRED = 1.5
"""How much more a product costs where it cannot share a multiplier block with another."""


@functools.cache
def divisors(number: int) -> list[int]:
    small = [each for each in range(1, math.isqrt(number) + 1) if number % each == 0]
    return sorted({*small, *(number // each for each in small)})


def runs(shape: Shape) -> Iterator[Shape]:
    """Lanes that make a beat a run of neighbouring elements, from the fewest up."""
    yield (1,) * len(shape)
    for axis in reversed(range(len(shape))):
        for lanes in divisors(shape[axis])[1:]:
            yield (*(1,) * axis, lanes, *shape[axis + 1 :])


def stages_for(network: Sequence[Node], interval: int) -> tuple[list[Stage], dict[Stream, int]]:
    """Stages without links or circuits, and each stream's lanes. One that cannot be so fast does its best."""
    stages: dict[Node, Stage] = {}
    widths: dict[Stream, int] = {}
    for node in network:
        if isinstance(node, nodes.Update):
            lanes = _run_of(node.extents, stages[node.state].lanes)
        else:
            lanes = _lanes(node, interval, widths)
        folding = Folding(node.extents, lanes)
        reduction = _finished_reduction(node, folding, stages)
        stage = stages.pop(reduction) if reduction else Stage("", [], [])
        stage.nodes.append(node)
        stage.foldings.append(folding)
        stages[node] = stage
        widths |= dict.fromkeys(node.streams, stage.lanes)
    return list(stages.values()), widths


def _run_of(shape: Shape, count: int) -> Shape:
    return next(lanes for lanes in runs(shape) if math.prod(lanes) == count)


def _finished_reduction(node: Node, folding: Folding, stages: dict[Node, Stage]) -> Node | None:
    """The reduction whose sums this node finishes, if they can be one stage."""
    if not isinstance(node, Calculation) or node.sums is None:
        return None
    (before,), terms = stages[node.sums].foldings, node.sums.terms
    is_whole = math.prod(before.steps[terms.start : terms.stop]) == 1
    return node.sums if is_whole and stages[node.sums].lanes == math.prod(folding.lanes) else None


def _lanes(node: Node, interval: int, widths: dict[Stream, int]) -> Shape:
    if isinstance(node, nodes.Indexed):
        return (1,) * len(node.extents)
    if isinstance(node, nodes.Output):
        return _run_of(node.extents, widths[node.accesses[0].stream])
    if isinstance(node, Calculation) and node.fold:
        return _reduction_lanes(node, interval)
    most = WIDEST_PORT_BITS // node.streams[0].bits if isinstance(node, nodes.PortNode) else MOST_LANES
    options = [lanes for lanes in runs(node.extents) if math.prod(lanes) <= most]
    if isinstance(node, nodes.State):
        # The host finds an element by the low bits of its address.
        options = [lanes for lanes in options if math.prod(lanes).bit_count() == 1]
    enough = [lanes for lanes in options if Folding(node.extents, lanes).beats <= interval] or options[-1:]

    def cost(lanes: Shape) -> int:
        """Widths that do not divide each other need a window between them."""
        count, sources = math.prod(lanes), [widths[access.stream] for access in node.accesses]
        return count * (1 + any(max(count, width) % min(count, width) for width in sources))

    return min(enough, key=cost)


def _reduction_lanes(node: Calculation, interval: int) -> Shape:
    start, stop = node.terms.start, node.terms.stop
    options = [
        (*own[:start], *terms, *own[start:])
        for own in itertools.takewhile(lambda lanes: math.prod(lanes) <= MOST_LANES, runs(node.shape))
        for terms in itertools.product(*map(divisors, node.extents[start:stop]))
        if math.prod(own) * math.prod(terms) <= MOST_LANES
    ]
    least = min(ceil_div(math.prod(node.extents), interval), max(map(math.prod, options)))
    enough = [lanes for lanes in options if math.prod(lanes) >= least]
    fewest = min(map(math.prod, enough))
    near = (lanes for lanes in enough if math.prod(lanes) <= 2 * fewest)
    return min(near, key=lambda lanes: _rough_luts(node, lanes))


def _rough_luts(node: Calculation, lanes: Shape) -> float:
    terms = math.prod(lanes[axis] for axis in node.terms)
    rows = math.prod(lanes) // terms
    luts = rows * terms * TERM_LUTS + rows * 4.0 * node.streams[0].bits
    sharing = 1
    for access in node.accesses:
        count = math.prod(access.lanes_that_differ(lanes))
        sharing = rows * terms // count
        # Lanes that are not neighbours in the stream come from different banks, through multiplexers.
        spread = sum(abs(access.pitch(axis)) * (each - 1) for axis, each in enumerate(lanes)) + 1
        luts += count * access.stream.bits * (3 if spread <= count else 8)
    if factors_of(node) and (sharing < FEWEST_ROWS or terms % 2):
        luts += rows * (terms if sharing < FEWEST_ROWS else 1) * TERM_LUTS * (UNPAIRED - 1)
    return luts
