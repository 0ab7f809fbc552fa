"""Logic by block, as weighted sums of terms that follow the structure of the hardware.

`fit.json` has the weights; `python -m benchmarks.hardware.resources --fit` makes them from Yosys runs.
"""

from __future__ import annotations

import functools
import json
from collections import Counter
from math import log2
from pathlib import Path

from accel.engine.commands import COEFFICIENT_BITS, Unit, descriptors
from accel.engine.config import EngineConfig
from accel.hdl.synthesis import RESOURCES
from accel.ir.format import VALUE_BITS
from accel.ir.placement import ceil_div
from accel.ram_cells import mapped
from accel.reports.resources.memories import rams

FITTED = ("luts", "ffs")
FIT_FILE = Path(__file__).with_name("fit.json")

CROSSBAR_SHARE = 1 / 70
"""What a lane grows by for each bank of its operands that it can read."""

LUTS_PER_CHOICE = {"ecp5": 1, "xc7": 0.5, "xcup": 0.5, "cyclonev": 0.5}
"""For the choice among a deep memory's cells. A LUT of six inputs makes more than one."""


def counted(config: EngineConfig, family: str) -> dict[str, Counter[str]]:
    """By block, what follows from the configuration alone: its LUTs are those of its memories."""
    blocks: dict[str, Counter[str]] = {
        name: Counter()
        for name in ("registers", "port", "dispatch", "load", "matrix", "array", "lanes", "store", "top")
    }
    corrections = (config.rows + config.columns) * (config.packing - 1)
    blocks["array"]["dsps"] = (config.multipliers + corrections) // config.packing
    # A lane has its wide product and its side product, each in parts, and the table's.
    parts = (ceil_div(bits, config.multiplier_bits - 1) for bits in (VALUE_BITS, COEFFICIENT_BITS))
    blocks["lanes"]["dsps"] = (sum(parts) + 1) * config.lanes
    for ram in rams(config):
        block_rams, luts, selected = mapped(ram.width, ram.depth, family, "block" if ram.forced else "auto")
        luts += round(selected * LUTS_PER_CHOICE[family])
        cells = {"block_rams": block_rams, "luts": luts, "memory_bits": ram.width * ram.depth}
        blocks[ram.block].update({name: ram.copies * value for name, value in cells.items()})
    return blocks


def terms(config: EngineConfig) -> dict[str, dict[str, float]]:
    """By block, the quantities with which its logic grows."""
    lanes, slots = config.lanes, config.port_elements
    fields = {unit: sum(field.bits for field in descriptors(config)[unit].fields.values()) for unit in Unit}
    return {
        "registers": {"fixed": 1},
        "port": {"fixed": 1, "port": config.port_bits},
        "dispatch": {"fixed": 1, "port": config.port_bits},
        "load": {"fields": fields[Unit.LOAD], "crossbar": slots * log2(2 * slots)},
        "matrix": {
            "fields": fields[Unit.MATRIX],
            "rotators": sum(banks * log2(2 * banks) for banks in (config.a_banks, config.b_banks))
            * config.operand_bits
            / 16,
        },
        "array": {
            "accumulators": config.multipliers * config.accumulator_bits * (config.packing == 1),
            "packed": config.multipliers
            * (config.accumulator_bits + config.operand_bits)
            * (config.packing > 1),
        },
        "lanes": {"fields": fields[Unit.LANES], "lanes": lanes * (1 + lanes * CROSSBAR_SHARE)},
        "store": {"fields": fields[Unit.STORE], "crossbar": config.port_bytes * (slots + lanes)},
        "top": {"fixed": 1},
    }


@functools.cache
def _weights() -> dict[str, dict[str, dict[str, dict[str, float]]]]:
    return json.loads(FIT_FILE.read_text())


def predict_blocks(config: EngineConfig, family: str) -> dict[str, dict[str, int]]:
    """Each block's resources, as `accel synth` counts them."""
    blocks, weights = counted(config, family), _weights()[family]
    for name, values in terms(config).items():
        for resource in FITTED:
            fitted = sum(weights[name][resource][term] * value for term, value in values.items())
            blocks[name][resource] += round(fitted)
    if config.extension:
        from accel.hdl.additions import added_resources

        for name, added in added_resources(config, family).items():
            blocks[name].update(added)
    return {name: {resource: block[resource] for resource in RESOURCES} for name, block in blocks.items()}


def predict_resources(config: EngineConfig, family: str) -> dict[str, int]:
    blocks = predict_blocks(config, family).values()
    return {resource: sum(block[resource] for block in blocks) for resource in RESOURCES}
