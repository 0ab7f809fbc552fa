"""The engine's energy, from the events that its commands make."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from accel.compiler.image import Image
from accel.compiler.tiling.tilings import ArrayTiling, GroupTiling, Tiling
from accel.dataflow.network.nodes import width_of
from accel.engine.commands import FACTOR_BITS, NARROW_SLOTS, TABLE_WORDS
from accel.engine.config import EngineConfig
from accel.ir.format import VALUE_BITS
from accel.reports.energy.bill import Bill
from accel.reports.energy.table import EnergyTable
from accel.reports.resources.memories import ELEMENT_BITS


def engine_bill(image: Image, events: Mapping[str, np.ndarray], table: EnergyTable) -> Bill:
    """`events` are a prediction's, with a count for each kernel."""
    config, bill = image.config, Bill(table, len(image.tilings))
    accesses = {name: table.access(bits, bits * depth) for name, (bits, depth) in _banks(config).items()}
    lane = table.multiply(VALUE_BITS, FACTOR_BITS) + table.add(VALUE_BITS)
    ratio = _multiplier_ratio(config)
    for name, counts in events.items():
        place = name.rpartition("_")[0]
        for layer, count in enumerate(counts.tolist()):
            if name == "multiply_add":
                left, right = _operand_bits(config, image.tilings[layer])
                price = _multiply_add(config, table, left, right)
                bill.charge("arithmetic", f"{name}_{left}x{right}", layer, count, price, ratio)
            elif name == "lane_operation":
                bill.charge("arithmetic", name, layer, count, lane)
            elif place == "port":
                bill.charge("port", name, layer, count, table.port_pj)
            else:
                bill.charge("memories", name, layer, count, accesses[place])
    return bill


def _multiplier_ratio(config: EngineConfig) -> float:
    """Amaranth takes a while to import, and only a user's multiplier needs it."""
    if config.multiplier is None:
        return 1.0
    from accel.hdl.additions import multiplier_energy_ratio

    return multiplier_energy_ratio(config)


def _operand_bits(config: EngineConfig, tilings: Sequence[Tiling]) -> list[int]:
    """The widths of the values that a kernel gives the array, the narrower first."""
    operands = [(each.a, each.b) for each in tilings if isinstance(each, ArrayTiling | GroupTiling)]
    widths = [sorted(width_of(view.buffer.low, view.buffer.high) for view in pair) for pair in operands]
    return max(widths, default=[config.operand_bits] * 2)


def _multiply_add(config: EngineConfig, table: EnergyTable, left: int, right: int) -> float:
    accumulating = table.add(config.accumulator_bits)
    if config.packing == 1:
        return table.multiply(left, right) + accumulating
    # Two terms share one product, of two sums of a value from each side.
    bits = max(left, right) + 1
    return (table.multiply(bits, bits) + 2 * table.add(bits) + accumulating) / 2


def _banks(config: EngineConfig) -> dict[str, tuple[int, int]]:
    """For each memory, the width and the depth of a bank."""
    by_lane = {name: getattr(config, f"{name}_words") // config.lanes for name in ("x", "y", "z", "out")}
    return {
        "a": (config.operand_bits, config.a_words // config.a_banks),
        "b": (config.operand_bits, config.b_words // config.b_banks),
        **{name: (ELEMENT_BITS, depth) for name, depth in by_lane.items()},
        "mask": (1, config.mask_words // config.lanes),
        "table": (ELEMENT_BITS, config.tables * TABLE_WORDS // NARROW_SLOTS),
        "index": (ELEMENT_BITS, config.index_words // NARROW_SLOTS),
        "sum": (config.sum_bits, config.sum_words // (2 * config.lanes)),
        "local": (8, config.local_bytes // config.port_bytes),
    }
