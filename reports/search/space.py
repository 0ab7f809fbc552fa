"""Engines near another one, and those that fit a board."""

from __future__ import annotations

import itertools
import math
from bisect import bisect_left
from collections.abc import Callable, Iterator

import numpy as np

from accel.engine.config import (
    ACCUMULATOR_GUARD_BITS,
    AXI_PAGE_BYTES,
    LEAST_OPERAND_BITS,
    LOCAL_UNIT,
    EngineConfig,
    banks_for,
)
from accel.errors import InputError
from accel.hdl.boards.board import Board
from accel.ir.placement import round_up
from accel.reports.resources import predict_resources
from accel.reports.search.estimate import Demand

SIDES = (*range(4, 24, 2), 24, 28, 32, 40, 48, 56, 64)
LANES = (2, 4, 8, 16, 32)
LANE_BUFFERS = ("x_words", "y_words", "z_words", "out_words")
BUFFERS = (
    ("a_words",),
    ("b_words",),
    ("sum_words",),
    ("x_words", "y_words", "z_words"),
    ("out_words",),
    ("local_bytes",),
)
"""Buffers that change size together."""
EVERY_BUFFER = tuple(itertools.chain(*BUFFERS))
QUEUES = ("queue_words", "read_ahead")
BLOCK_BYTES = 2048
"""About what a memory block holds, in any family."""
LOCAL_SLACK = 1.5
"""Temporaries that outlive a kernel, and gaps between them, take local memory beyond one kernel's need."""
TRADED_SHARE = 0.7
"""The share of steps after which the local memory gives up, or takes, what the other parts need or leave."""

SWITCHES = {"packing": (1, 2), "transfer_bits": (8, 16), "b_stride": (1, 2)}
ARRAY_STYLES = [{"packing": 2, "b_stride": 2}, {"packing": 2, "b_stride": 1}, {"packing": 1, "b_stride": 1}]
"""A shape starts with the one of these that allows the most rows."""
MULTIPLIER_BITS = {"xc7": 25, "xcup": 25}
"""In other families, a multiplier block's wider input has 18."""
MEMORY_LIMITS = {"block_rams", "memory_bits"}
MOST_SHRINKINGS = 12
NARROWED_SHARE = 0.8
"""A narrow array is smaller and seldom slower, so most steps start by narrowing it."""


def changed(config: EngineConfig, **changes: float) -> EngineConfig | None:
    """`config` with changes and the buffers that its new shape needs, if there is such an engine."""
    values = vars(config) | {name: int(value) for name, value in changes.items()}
    rows, columns, lanes = values["rows"], values["columns"], values["lanes"]
    tile = rows * columns
    sizes = {
        "a_words": (banks_for(rows), 8 * banks_for(rows)),
        "b_words": (banks_for(columns) * values["b_stride"], 8 * banks_for(columns)),
        **dict.fromkeys(LANE_BUFFERS, (lanes, 2 * tile)),
        **dict.fromkeys(("sum_words", "wide_sum_words"), (2 * lanes, 4 * tile)),
        "mask_words": (lanes, 2 * columns),
        "index_words": (2, 4 * lanes),
        "local_bytes": (LOCAL_UNIT, 0),
    }
    for name, (unit, least) in sizes.items():
        values[name] = max(values[name] // unit * unit, round_up(least, unit))
    if config.wide_sum_words == config.sum_words or values["wide_sum_words"] > values["sum_words"]:
        values["wide_sum_words"] = values["sum_words"]
    values["max_burst"] = min(values["max_burst"], AXI_PAGE_BYTES * 8 // values["port_bits"])
    try:
        return config.replace(**values)
    except InputError:
        return None


def scaled(config: EngineConfig, names: tuple[str, ...], factor: float) -> EngineConfig | None:
    return changed(config, **{name: getattr(config, name) * factor for name in names})


def switched(config: EngineConfig, name: str) -> EngineConfig | None:
    """With the other value of one of the `SWITCHES`. The banks of `B` keep their depth."""
    changes: dict[str, float] = {name: sum(SWITCHES[name]) - getattr(config, name)}
    if name == "b_stride":
        changes["b_words"] = config.b_words * changes[name] / config.b_stride
    return changed(config, **changes)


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


class Space:
    """The engines that fit a board. Each is a changed copy of another, and so keeps a user's additions."""

    def __init__(self, board: Board, random: np.random.Generator) -> None:
        self.board, self.random = board, random
        self._resources: dict[EngineConfig, dict[str, int]] = {}

    def resources(self, config: EngineConfig) -> dict[str, int]:
        if config not in self._resources:
            self._resources[config] = predict_resources(config, self.board.family)
        return self._resources[config]

    def _exceeded(self, config: EngineConfig) -> set[str]:
        return set(self.board.exceeded(config, self.resources(config)))

    def fits(self, config: EngineConfig | None) -> bool:
        return config is not None and not self._exceeded(config)

    def on_board(self, config: EngineConfig) -> EngineConfig:
        """With the board's memory and multiplier blocks."""
        return self.board.suited(config).replace(multiplier_bits=MULTIPLIER_BITS.get(self.board.family, 18))

    def for_operands(self, config: EngineConfig, demand: Demand) -> EngineConfig:
        """With an array that is just as wide as the programs' products, unless the user's own sets that."""
        if config.multiplier:
            return config
        bits = max(demand.operand_bits, LEAST_OPERAND_BITS)
        sums = max(min(demand.sum_bits, config.sum_bits), 2 * bits + ACCUMULATOR_GUARD_BITS)
        return config.replace(operand_bits=bits, accumulator_bits=sums, sum_bits=max(config.sum_bits, sums))

    def shapes(self, base: EngineConfig, demand: Demand) -> Iterator[EngineConfig]:
        """For each count of lanes and of columns, the arrays with the most rows and with half as many.

        They have the widest port, and the smallest buffers.
        """
        base = self.for_operands(self.on_board(base), demand)
        has_bytes = demand.operand_bits <= LEAST_OPERAND_BITS
        for lanes, columns in itertools.product(LANES, SIDES):
            port = min(16 * lanes, 256, 1 << (self.board.port_bits.bit_length() - 1))
            settings = dict.fromkeys(EVERY_BUFFER, 0) | {
                "lanes": lanes,
                "columns": columns,
                "port_bits": port,
            }
            settings["transfer_bits"] = 8 if has_bytes and port <= 8 * min(lanes, 16) else 16
            fitting = max((self._heights(base, settings | style) for style in ARRAY_STYLES), key=len)
            if fitting:
                yield from dict.fromkeys([fitting[-1], fitting[(len(fitting) - 1) // 2]])

    def _heights(self, base: EngineConfig, settings: dict[str, int]) -> list[EngineConfig]:
        options = filter(None, (changed(base, rows=rows, **settings) for rows in SIDES))
        return list(itertools.takewhile(self.fits, options))

    def _resized(self, config: EngineConfig, names: tuple[str, ...], factor: float) -> EngineConfig | None:
        """Sizes of 2 or 3 times a power of two fill memory blocks. A limit on bits needs finer ones."""
        digits = 4 if "memory_bits" in self.board.limits else 2

        def rounded(size: float) -> int:
            unit = 2 ** max(math.floor(math.log2(size)) + 1 - digits, 0)
            return round(size / unit) * unit

        sizes = {
            name: rounded(factor * (getattr(config, name) or max(config.b_words, LOCAL_UNIT)))
            for name in names
        }
        return changed(config, **sizes)

    def _grown(self, config: EngineConfig, most: Callable[[EngineConfig, str], float]) -> EngineConfig:
        """With its buffers doubled in turn for as long as they fit. Operands grow fastest."""
        growing = [*BUFFERS[:2], *BUFFERS[:-1]]
        while growing:
            names = growing.pop(0)
            larger = self._resized(config, names, 2)
            if not larger or larger == config:
                continue
            limited = changed(config, **{x: min(getattr(larger, x), most(config, x)) for x in names})
            if limited and getattr(limited, names[0]) > getattr(config, names[0]) and self.fits(limited):
                config = limited
                growing.append(names)
        return config

    def with_local(self, config: EngineConfig, demand: Demand) -> EngineConfig:
        """With as much local memory as fits beside the other buffers, and as the programs can use."""
        unit = LOCAL_UNIT if "memory_bits" in self.board.limits else BLOCK_BYTES * config.port_bytes
        sizes = range(0, round_up(int(LOCAL_SLACK * demand.local_bytes), unit) + 1, unit)
        fitting = bisect_left(sizes, True, key=lambda size: not self.fits(changed(config, local_bytes=size)))
        return changed(config, local_bytes=sizes[max(fitting - 1, 0)]) or config

    def filled(self, config: EngineConfig, demand: Demand) -> EngineConfig:
        """Each bank gets about one memory block, then the local memory its need, and buffers the rest."""
        config = self.with_local(self._grown(config, _block_words), demand)
        return self._grown(config, lambda *_: math.inf)

    def fitted(self, config: EngineConfig | None) -> EngineConfig | None:
        """With fewer rows if logic is short, and with smaller buffers, the large ones first, if memory is."""
        for _ in range(MOST_SHRINKINGS):
            if config is None or not (over := self._exceeded(config)):
                return config
            if "port_bits" in over:
                break
            if over <= MEMORY_LIMITS:
                bits = np.array([sum(_bits(config, name) for name in names) for names in BUFFERS])
                config = self._resized(
                    config, BUFFERS[self.random.choice(len(bits), p=bits / bits.sum())], 0.7
                )
            else:
                config = changed(config, rows=_next(config.rows, SIDES, larger=False))
        return None

    def neighbour(self, config: EngineConfig, demand: Demand) -> EngineConfig | None:
        """A few random steps away, and made to fit again."""
        if self.random.random() < NARROWED_SHARE:
            config = self.for_operands(config, demand)
        for _ in range(self.random.integers(1, 4)):
            config = self._step(config) or config
        if self.random.random() < TRADED_SHARE:
            config = self.with_local(config, demand)
        return self.fitted(config)

    def crossed(self, config: EngineConfig, other: EngineConfig, demand: Demand) -> EngineConfig | None:
        """With some of another's buffers and queues, since gains that were found apart tend to add up."""
        groups = [names for names in (*BUFFERS, *((x,) for x in QUEUES)) if self.random.random() < 1 / 2]
        mixed = changed(config, **{name: getattr(other, name) for names in groups for name in names})
        return mixed and self.fitted(self.with_local(mixed, demand))

    def _step(self, config: EngineConfig) -> EngineConfig | None:
        odds = {
            "rows": 2,
            "columns": 2,
            "turn": 1,
            "lanes": 1,
            "port": 1,
            "switch": 3,
            "queue": 1,
            "buffer": 9,
        }
        kind = self.random.choice(list(odds), p=np.array(list(odds.values())) / sum(odds.values()))
        larger = bool(self.random.random() < 0.6)
        factor = 2 if larger else 0.5
        if kind == "rows":
            return changed(config, rows=_next(config.rows, SIDES, larger=larger))
        if kind in ("columns", "turn"):
            columns = _next(config.columns, tuple(range(config.lanes, 65, config.lanes)), larger=larger)
            rows = config.rows if kind == "columns" else round_up(config.multipliers // columns, 2)
            return changed(config, rows=rows, columns=columns)
        if kind == "lanes":
            lanes = max(int(config.lanes * factor), 2)
            port = min(config.port_bits, 16 * lanes)
            transfer = config.transfer_bits if port <= 8 * lanes else 16
            columns = round_up(config.columns, lanes)
            return changed(config, lanes=lanes, columns=columns, port_bits=port, transfer_bits=transfer)
        if kind == "port":
            return scaled(config, ("port_bits",), factor)
        if kind == "switch":
            name = str(self.random.choice(list(SWITCHES)))
            return switched(config, name)
        if kind == "queue":
            return scaled(config, (str(self.random.choice(QUEUES)),), factor)
        names = BUFFERS[self.random.integers(len(BUFFERS))]
        return self._resized(config, names, factor ** self.random.uniform(0.5, 2))


def _block_words(config: EngineConfig, buffer: str) -> int:
    """The size of a buffer that has one memory block a bank. Results, which wait for the port, get two."""
    operands = BLOCK_BYTES // (1 if config.operand_bits <= LEAST_OPERAND_BITS else 2)
    sizes = {"a_words": config.a_banks * operands, "b_words": config.b_banks * operands}
    return sizes.get(buffer, config.lanes * BLOCK_BYTES // (1 if buffer == "out_words" else 2))


def _bits(config: EngineConfig, buffer: str) -> int:
    widths = {"a_words": config.operand_bits, "b_words": config.operand_bits, "sum_words": config.sum_bits}
    return getattr(config, buffer) * (widths | {"local_bytes": 8}).get(buffer, 16)


def _next(value: int, values: tuple[int, ...], *, larger: bool) -> int:
    """The nearest of `values` on one side, or itself if there is none."""
    beyond = [each for each in values if (each > value if larger else each < value)]
    return (min if larger else max)(beyond, default=value)
