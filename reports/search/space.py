"""Engines near another one."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator

import numpy as np

from accel.engine.config import AXI_PAGE_BYTES, EngineConfig, banks_for
from accel.errors import InputError
from accel.ir.placement import round_up

SHAPES = {
    "rows": (4, 8, 16, 32, 64),
    "columns": (4, 8, 16, 32, 64),
    "lanes": (2, 4, 8, 16, 32),
    "port_bits": (32, 64, 128, 256),
}
LANE_BUFFERS = ("x_words", "y_words", "z_words", "out_words")
BUFFERS = (("a_words",), ("b_words",), ("sum_words",), ("x_words", "y_words", "z_words"), ("out_words",))
"""Buffers that change size together."""

EVERY_BUFFER = tuple(itertools.chain(*BUFFERS))


def changed(config: EngineConfig, **changes: float) -> EngineConfig | None:
    """`config` with changes and the buffers that its new shape needs, if there is such an engine."""
    values = dataclasses.asdict(config) | {name: int(value) for name, value in changes.items()}
    rows, columns, lanes = values["rows"], values["columns"], values["lanes"]
    tile = rows * columns
    sizes = {
        "a_words": (banks_for(rows), 8 * banks_for(rows)),
        "b_words": (banks_for(columns) * values["b_stride"], 8 * banks_for(columns)),
        **dict.fromkeys(LANE_BUFFERS, (lanes, 2 * tile)),
        **dict.fromkeys(("sum_words", "wide_sum_words"), (2 * lanes, 4 * tile)),
        "mask_words": (lanes, 2 * columns),
        "index_words": (2, 4 * lanes),
    }
    for name, (unit, least) in sizes.items():
        values[name] = max(values[name] // unit * unit, round_up(least, unit))
    values["wide_sum_words"] = min(values["wide_sum_words"], values["sum_words"])
    values["max_burst"] = min(values["max_burst"], AXI_PAGE_BYTES * 8 // values["port_bits"])
    try:
        return config.replace(**values)
    except InputError:
        return None


def scaled(config: EngineConfig, names: tuple[str, ...], factor: float) -> EngineConfig | None:
    return changed(config, **{name: getattr(config, name) * factor for name in names})


def doublings(config: EngineConfig) -> dict[str, EngineConfig]:
    """The changes that a report tries, by description. A wider port brings the lanes that it needs."""
    lanes = max(config.lanes, 2 * config.port_elements)
    with_lanes = f" (with {lanes} lanes)" if lanes > config.lanes else ""
    options = {
        f"doubling the array's rows to {2 * config.rows}": scaled(config, ("rows",), 2),
        f"doubling the array's columns to {2 * config.columns}": scaled(config, ("columns",), 2),
        f"doubling the lanes to {2 * config.lanes}": scaled(config, ("lanes",), 2),
        f"doubling the port to {2 * config.port_bits} bits{with_lanes}": changed(
            config, port_bits=2 * config.port_bits, lanes=lanes
        ),
        "doubling the array's buffers (A, B and sums)": scaled(
            config, ("a_words", "b_words", "sum_words"), 2
        ),
        "doubling the lanes' buffers (X, Y, Z and out)": scaled(config, LANE_BUFFERS, 2),
    }
    return {description: option for description, option in options.items() if option}


def shapes(config: EngineConfig) -> Iterator[EngineConfig]:
    """Every array, count of lanes and port width that go together."""
    for values in itertools.product(*SHAPES.values()):
        if option := changed(config, **dict(zip(SHAPES, values))):
            yield option


def neighbour(config: EngineConfig, random: np.random.Generator) -> EngineConfig | None:
    """One step away: a side, the lanes or the port halved or doubled, a buffer resized, or words moved."""
    kind = random.choice(["shape", "turn", "all", "one", "move"], p=[0.2, 0.05, 0.1, 0.25, 0.4])
    factor = 2.0 if random.random() < 0.5 else 0.5
    if kind == "shape":
        return scaled(config, (str(random.choice(list(SHAPES))),), factor)
    if kind == "turn":
        return changed(config, rows=config.rows * factor, columns=config.columns / factor)
    first, second = (BUFFERS[index] for index in random.permutation(len(BUFFERS))[:2])
    if kind != "move":
        return scaled(config, EVERY_BUFFER if kind == "all" else first, factor ** random.uniform(0.3, 1))

    def bits(names: tuple[str, ...]) -> int:
        return sum(getattr(config, name) * (config.sum_bits if name == "sum_words" else 16) for name in names)

    moved = min(bits(first) / 2, bits(second)) * random.uniform(0.3, 1)
    smaller = scaled(config, first, 1 - moved / bits(first))
    return smaller and scaled(smaller, second, 1 + moved / bits(second))
