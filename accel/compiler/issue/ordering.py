"""Put commands in the order in which the engine will want them, by list scheduling.

The engine has one stream of commands, and each unit a short queue. A command that arrives too early fills its
queue and holds up the others; one that arrives too late leaves its unit idle. So the commands are run through
in estimate, and each is then placed at the time when its unit first has room for it.

Only loads change order among themselves: the port takes whichever is ready and needed soonest. Any schedule
made here could really happen, so a stream in its order cannot deadlock, however wrong the estimates are.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Sequence

from accel.compiler.issue.command import Command
from accel.engine.commands import LANE_DELAY, Memory, Unit
from accel.engine.config import MEMORY_LATENCY

TRANSFER_DELAY = MEMORY_LATENCY + 12
"""Cycles from a transfer's last turn on the port until those that wait for it can start."""

DONE_DELAY = 2
"""Cycles from a command's last work until those that wait for it can start."""

DEADLOCK = "the commands wait for each other, which is a fault in the compiler"


def in_dispatch_order(commands: Sequence[Command]) -> list[Command]:
    """Number the commands within their units, and return them in the order to dispatch."""
    scheduler = _Scheduler(commands)
    scheduler.run()
    keyed = []
    for sequence in scheduler.started.values():
        # A unit has room for a command from the moment that it starts the one before.
        room = -1.0
        for number, command in enumerate(sequence, 1):
            command.number = number
            keyed.append((room, command.order, command))
            room = command.start
    keyed.sort(key=lambda entry: entry[:2])
    return [command for _, _, command in keyed]


def _ready_time(command: Command) -> float:
    """When all that a command waits for has ended; infinity if that is not yet known."""
    time = 0.0
    awaited = (*command.after, command.after_store) if command.after_store else command.after
    for other in awaited:
        if other.end < 0:
            return math.inf
        if other.end > time:
            time = other.end
    return math.inf if any(other.end < 0 for other in command.behind) else time


class _Scheduler:
    """Gives each command a `start` and an `end`. Each `..._free` is the time at which a resource is free."""

    def __init__(self, commands: Sequence[Command]) -> None:
        self.passes: deque[Command] = deque()
        self.stores: deque[Command] = deque()
        self.loads: list[deque[Command]] = [deque() for _ in Memory]
        self.undrained: dict[Command, int] = {}
        for command in commands:
            if command.unit is Unit.LOAD:
                self.loads[command.queue].append(command)
            elif command.unit is Unit.STORE:
                self.stores.append(command)
            elif command.unit is Unit.LANES:
                self.passes.append(command)
                if command.matrix:
                    self.undrained[command.matrix] = self.undrained.get(command.matrix, 0) + 1
        self.started: dict[Unit, list[Command]] = {unit: [] for unit in Unit}
        self.port_free = self.lanes_free = self.array_free = self.hold_free = 0.0

    def run(self) -> None:
        queues = [queue for queue in (self.stores, *self.loads) if queue]
        while queues:
            while self.passes and self._start_pass(self.passes[0]):
                self.passes.popleft()
            times = [_ready_time(queue[0]) for queue in queues]
            now = max(self.port_free, min(times))
            if now == math.inf:
                raise RuntimeError(DEADLOCK)
            queue = min(
                (queue for queue, time in zip(queues, times) if time <= now), key=lambda queue: queue[0].order
            )
            command = queue.popleft()
            command.start, self.port_free = now, now + command.cycles
            command.end = self.port_free + TRANSFER_DELAY
            self.started[command.unit].append(command)
            if not queue:
                queues = [queue for queue in queues if queue]
        while self.passes:
            if not self._start_pass(self.passes.popleft()):
                raise RuntimeError(DEADLOCK)

    def _start_pass(self, command: Command) -> bool:
        """Time a pass, and the matrix command that it drains. False if either awaits more transfers."""
        matrix = command.matrix
        if matrix and matrix.start < 0:
            if (ready := _ready_time(matrix)) == math.inf:
                return False
            matrix.start = self.array_free = max(ready, self.array_free)
            self.started[Unit.MATRIX].append(matrix)
        if (ready := _ready_time(command)) == math.inf:
            return False
        command.start = max(ready, self.lanes_free)
        self.lanes_free = command.start + command.cycles
        if matrix:
            # The array holds one finished tile as it works on the next, so the slower side sets the pace.
            drain = command.cycles / command.tiles
            captured = max(self.array_free + matrix.cycles, self.hold_free)
            first = max(captured, command.start)
            if command.tiles > 1:
                second = max(captured + matrix.cycles, first + drain)
                first = captured = second + (command.tiles - 2) * max(matrix.cycles, drain)
            self.array_free = captured
            self.lanes_free = self.hold_free = first + drain
            self.undrained[matrix] -= 1
            if not self.undrained[matrix]:
                matrix.end = captured + DONE_DELAY
        command.end = self.lanes_free + LANE_DELAY + DONE_DELAY
        self.started[Unit.LANES].append(command)
        return True
