"""A dataflow design's energy, from what its stages compute and its buffers pass on."""

from __future__ import annotations

import math

from accel.dataflow.circuits.datapath import factors_of
from accel.dataflow.circuits.lanes import Folding
from accel.dataflow.network.nodes import Calculation, Indexed, PortNode, State, Update, width_of
from accel.dataflow.planning.links import Link
from accel.dataflow.planning.plan import Plan
from accel.ir.expr import Apply, Expr, Lookup, is_apply, walk
from accel.ir.format import OPERAND_BITS
from accel.ir.primitives import MUL
from accel.reports.energy.bill import Bill
from accel.reports.energy.table import EnergyTable


def dataflow_bill(plan: Plan, table: EnergyTable) -> Bill:
    """Its layers are the stages. Inputs and outputs are taken to pass through memory, as the engine's do."""
    bill = Bill(table, len(plan.stages))
    for place, stage in enumerate(plan.stages):
        for link in stage.links:
            _buffers(bill, place, link, stage.beats)
        for node, folding in zip(stage.nodes, stage.foldings, strict=True):
            if isinstance(node, Calculation):
                _arithmetic(bill, place, node)
                _constants(bill, place, node, folding)
            elif isinstance(node, State | Update | Indexed):
                stream = node.streams[0] if isinstance(node, State) else node.accesses[0].stream
                price = table.access(stream.bits, stream.bits * stream.size)
                name = "local_write" if isinstance(node, Update) else "local_read"
                bill.charge("memories", name, place, stage.beats * stage.operations, price)
            elif isinstance(node, PortNode):
                name = "port_read" if node.streams else "port_write"
                bill.charge("port", name, place, node.port.buffer.nbytes, table.port_pj)
    return bill


def _bits(value: Expr) -> int:
    return width_of(value.low, value.high)


def _arithmetic(bill: Bill, place: int, node: Calculation) -> None:
    """A primitive other than a product costs what an addition of its width does."""
    table, count = bill.table, math.prod(node.extents)
    folding_bits = node.streams[0].bits if node.fold else 0
    if node.fold and not factors_of(node):
        bill.charge("arithmetic", f"add_{folding_bits}", place, count, table.add(folding_bits))
    for value in walk(node.values):
        if is_apply(value, MUL):
            left, right = sorted(map(_bits, value.args))
            price = table.multiply(left, right) + table.add(folding_bits) * bool(factors_of(node))
            bill.charge("arithmetic", f"multiply_add_{left}x{right}", place, count, price)
        elif isinstance(value, Lookup):
            price = table.access(OPERAND_BITS, OPERAND_BITS * value.table.size)
            bill.charge("memories", "table_read", place, 2 * count, price)
        elif isinstance(value, Apply):
            bill.charge("arithmetic", f"add_{_bits(value)}", place, count, table.add(_bits(value)))


def _constants(bill: Bill, place: int, node: Calculation, folding: Folding) -> None:
    """Weights are read from a memory in each beat, unless the stage uses them all at once."""
    for value, operand in node.operands.items():
        if operand.constant and operand.constant.data is not None:
            axes = [axis for axis, stride in enumerate(operand.constant.strides) if stride]
            lanes, depth = (
                math.prod(sizes[axis] for axis in axes) for sizes in (folding.lanes, folding.steps)
            )
            price = bill.table.access(_bits(value), _bits(value) * depth)
            bill.charge("memories", "constant_read", place, folding.beats * lanes * (depth > 1), price)


def _buffers(bill: Bill, place: int, link: Link, beats: int) -> None:
    bits, size = link.stream.bits, link.stream.size
    if link.queue:
        for name in ("queue_write", "queue_read"):
            bill.charge("memories", name, place, size, bill.table.access(bits, bits * link.queue))
    if link.window:
        price = bill.table.access(bits, bits * link.window.depth)
        bill.charge("memories", "window_write", place, size, price)
        bill.charge("memories", "window_read", place, beats * link.lanes, price)
