"""When the lanes' commands for a user's units end."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from math import inf
from typing import NamedTuple

from accel.engine.commands import LANE_DELAY, Source, lane_delay
from accel.engine.config import EngineConfig
from accel.engine.units import FEED_QUEUE
from accel.timing.blocks import Commands, rows_of

FEED_DELAY = 6
"""From issuing a vector until it enters a unit's queue, beside an array without packing."""
QUEUE_DELAY = 2
"""From putting a vector into either of a unit's queues until it can be taken."""
ROOM_DELAY = 2
"""From a unit's taking a vector until the lanes can issue one in its place."""


class Use(NamedTuple):
    """What a command does with a unit, which is counted from 1."""

    unit: int
    collects: bool
    setting: int


def uses(config: EngineConfig, commands: Commands, part: slice) -> Iterator[Use | None]:
    """For each of the lanes' commands, or None if it has no unit."""
    if not config.units:
        return itertools.repeat(None)
    collects = commands.field("a", part) == Source.ARRAY
    rows = rows_of(commands.field("unit", part), collects, commands.field("d_fixed", part))
    return (Use(*row) if row[0] else None for row in rows)


class OwnUnits:
    """Keeps the time at which each unit has taken all that it was fed."""

    def __init__(self, config: EngineConfig) -> None:
        self.units, self.way = config.units, FEED_DELAY + lane_delay(config) - LANE_DELAY + QUEUE_DELAY
        self.fed = [-inf] * len(self.units)

    def end(self, use: Use, start: float, vectors: int) -> float:
        """When a command that starts at `start` issues its last vector."""
        place = use.unit - 1
        unit = self.units[place]
        if use.collects:
            return max(start + vectors, self.fed[place] + unit.latency + QUEUE_DELAY)
        cycles = unit.busy_cycles(vectors, use.setting)
        self.fed[place] = max(self.fed[place], start + self.way) + cycles
        return max(start + vectors, self.fed[place] - FEED_QUEUE * cycles / vectors + ROOM_DELAY)
