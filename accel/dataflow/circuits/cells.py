"""How many bits of each wire matter, and the cells that a circuit then takes."""

from __future__ import annotations

import itertools
import math
from collections import Counter, defaultdict

from accel.dataflow.circuits.circuit import Circuit, Op, Wire
from accel.dataflow.circuits.technology import Resources, Technology
from accel.ir.view import Shape

_LOW_BITS_ONLY = (Op.ADD, Op.SUBTRACT, Op.AND, Op.CHOOSE)
"""The low bits of these results depend only on the low bits of their operands."""

SHORTEST_SHIFT_REGISTER = 3
"""Xilinx's LUTs stand in for this many registers in a row, or more."""
SMALL_ROM = 32


def needed_widths(circuit: Circuit) -> dict[Wire, int]:
    """For each wire in use, operands first, how many of its lowest bits any result depends on."""
    widths = dict.fromkeys(circuit.used_wires(), 1) | {wire: wire.bits for wire in circuit.outputs}
    for wire in reversed(widths):
        width = widths[wire]
        for place, arg in enumerate(wire.args):
            if wire.op in (Op.LEFT, Op.FIELD):
                needed = width - wire.detail if wire.op is Op.LEFT else width + wire.detail
            elif wire.op in _LOW_BITS_ONLY and (place or wire.op is not Op.CHOOSE):
                needed = width
            else:
                needed = wire.bits if wire.op is Op.ACCUMULATE and wire.detail.adds else arg.bits
            widths[arg] = max(widths[arg], min(needed, arg.bits))
    return widths


def loop_resources(loops: Shape) -> Resources:
    bits = sum((steps - 1).bit_length() for steps in loops)
    return Counter(luts=bits + 4 * len(loops), ffs=bits + 2 * len(loops))


def circuit_resources(circuit: Circuit) -> Resources:
    """With its loops, its pipeline's registers, and those that hold a result which is not taken."""
    widths, technology = needed_widths(circuit), circuit.technology
    total = loop_resources(circuit.loops)
    luts = -float(_absorbed_luts(widths) if technology.is_xilinx else 0)
    for wire, width in widths.items():
        luts += _luts(wire, width, technology)
        total.update(_other_cells(wire, width, technology))
    held = sum(wire.bits for lanes in circuit.results for wire in set(lanes) if not wire.is_constant)
    total.update(luts=math.ceil(luts) + held + 4, ffs=held + circuit.latency + 1)
    total.update(_registers(circuit, widths))
    return total


def _luts(wire: Wire, width: int, technology: Technology) -> float:
    varying = [arg for arg in wire.args if not arg.is_constant]
    match wire.op:
        case Op.ADD | Op.SUBTRACT:
            chain = width - max(arg.unshifted()[1] for arg in wire.args)
            if not technology.is_xilinx:
                return max(chain, 0) + 1
            # Xilinx's carry chain needs a LUT only where two bits that vary meet.
            return max(min(chain, max(arg.bits for arg in varying)), 0) if len(varying) == 2 else 0
        case Op.LESS:
            bits = max(arg.bits for arg in wire.args)
            return math.ceil(bits * len(varying) / 3) if technology.is_xilinx else bits + 1
        case Op.EQUAL:
            return math.ceil((wire.args[0].bits - 1) / (technology.lut_inputs - 1))
        case Op.AND:
            return width * (len(varying) - 1)
        case Op.CHOOSE:
            options = len(varying) - 1
            return width * (technology.choice_luts(options) if options > 1 else 0.5)
        case Op.WALK:
            return width * (1 if technology.is_xilinx else 1.5)
        case Op.FIRST | Op.LAST:
            return 1
        case Op.ACCUMULATE:
            return wire.bits * (1.5 if technology.is_xilinx else 2)
        case Op.PRIMITIVE:
            return width * 2
    return 0


def _other_cells(wire: Wire, width: int, technology: Technology) -> Resources:
    match wire.op:
        case Op.MULTIPLY:
            return Counter(dsps=1, ffs=0 if technology.family == "xc7" else width)
        case Op.WALK:
            return Counter(ffs=width)
        case Op.ROM:
            return wire.detail.resources
        case Op.ACCUMULATE if wire.detail.length > 1:
            return technology.ram(wire.bits, wire.detail.length) + Counter(ffs=wire.bits)
        case Op.ACCUMULATE:
            return Counter(ffs=wire.bits)
    return Counter()


def _source(wire: Wire) -> tuple[Wire, int]:
    """The wire of which this one is only a part or a shift, and where its lowest bit lies in that."""
    start = 0
    while wire.op in (Op.LEFT, Op.FIELD):
        wire, start = wire.args[0], start + (wire.detail if wire.op is Op.FIELD else -wire.detail)
    return wire, start


def _absorbed_luts(widths: dict[Wire, int]) -> int:
    """Beside an adder's bit, a LUT of six inputs has room for a choice or a table that only it uses."""
    users = Counter(arg.unshifted()[0] for wire in widths if wire.op is not Op.LEFT for arg in wire.args)
    total = 0
    for wire in (each for each in widths if each.op in (Op.ADD, Op.SUBTRACT)):
        for arg in (each.unshifted()[0] for each in wire.args):
            source = _source(arg)[0]
            is_small = (
                source.op is Op.ROM and len(source.detail.bits) <= SMALL_ROM and not source.detail.is_block
            )
            if (is_small or arg.op is Op.CHOOSE) and users[arg] == 1 and arg.ready == wire.stage:
                total += widths[arg] // (2 if is_small else 1)
                break
    return total


def _registers(circuit: Circuit, widths: dict[Wire, int]) -> Resources:
    """Those that carry each bit to the stages that use it."""
    technology = circuit.technology
    uses = [(wire, circuit.latency) for wire in circuit.outputs]
    for wire in (each for each in widths if each.op not in (Op.LEFT, Op.FIELD)):
        # The multiplier blocks of the 7 series have registers for their operands.
        is_inside = wire.op is Op.MULTIPLY and technology.family == "xc7"
        uses += [(arg, max(wire.stage - is_inside, arg.ready)) for arg in wire.args]
    masks: dict[Wire, dict[int, int]] = defaultdict(lambda: defaultdict(int))
    for wire, stage in uses:
        source, start = _source(wire)
        if not source.is_constant:
            low, high = max(start, 0), max(min(start + widths[wire], widths[source]), 0)
            masks[source][stage] |= (1 << high) - (1 << min(low, high))
    total: Resources = Counter()
    for source, by_stage in masks.items():
        carried = 0
        for later, earlier in itertools.pairwise(sorted({source.ready, *by_stage}, reverse=True)):
            carried |= by_stage[later]
            if technology.is_xilinx and later - earlier >= SHORTEST_SHIFT_REGISTER:
                total["luts"] += carried.bit_count()
            else:
                total["ffs"] += carried.bit_count() * (later - earlier)
    return total
