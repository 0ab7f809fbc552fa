"""The port and the memory behind it, burst by burst.

Reads and writes each move in order. They compete for the memory's places, and share its words while both
move. Times are cycles; a burst that moves in cycles `begin` to `end - 1` ends at `end`.

This is the model's inner loop, where a comparison takes a fraction of the time of a call to `max`.
"""

from __future__ import annotations

import itertools
import math
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from math import inf

from accel.engine.config import MEMORY_BURSTS, MEMORY_LATENCY, OUTSTANDING
from accel.timing.bursts import Burst

BURST_DELAY = 2
"""Cycles from a row's leaving the sequencer until its first burst is on offer."""
LOCAL_LOAD_DELAY, LOCAL_STORE_DELAY = 5, 11
"""And until its first word moves, if it is in the local memory."""
LOCAL_READ_AHEAD = 3
"""Cycles by which that memory takes a burst before the load unit has its first word."""


@dataclass(frozen=True)
class MemoryModel:
    """In the engine's cycles and port words. The defaults are the simulated memory's."""

    latency: int = MEMORY_LATENCY
    bursts: int = MEMORY_BURSTS
    words_per_cycle: float = 1.0

    @property
    def slowdown(self) -> int:
        """At most how many times as long a run takes as with the defaults."""
        return math.ceil(max(self.latency / MEMORY_LATENCY, 1 / self.words_per_cycle, 1))


class Client:
    """Fetch, load or store, as the port sees it.

    The client appends to `starts` when a command starts. The port appends to `issued` for
    each burst, and to `began` and `ended` when a command's last burst starts to move and is complete. The
    lists start with an entry for "none", so that entry `n` says when `n` have happened.
    """

    def __init__(self, bursts: Iterable[Burst], data_delay: int = 0) -> None:
        self.waiting = iter(bursts)
        self.head = next(self.waiting, None)
        self.data_delay = data_delay
        self.starts = [-inf]
        self.issued, self.began, self.ended = [-inf], [-inf], [-inf]


def serve_locally(client: Client, bursts: Iterable[Burst]) -> None:
    """The last command's bursts, if they go to the local memory. Nothing competes there."""
    start, end = client.starts[-1], client.ended[-1]
    delay, ahead = (LOCAL_STORE_DELAY, 1) if client.data_delay else (LOCAL_LOAD_DELAY, LOCAL_READ_AHEAD)
    for burst in bursts:
        begin = max(start + burst.delay + delay, end)
        end = begin + max(burst.beats, burst.words)
        client.issued.append(begin - ahead)
    client.ended.append(end)


class _Direction:
    """The reads or the writes: bursts that ask the memory in order, and then move in order.

    `request` is when its next burst reaches the memory, and `change` when the first in `queue` begins or
    ends. A moving burst wants `density` words a cycle, and runs at `speed` times that; with none moving,
    `density` is 0. `tags` has the times at which the engine has room for one more burst under way.

    No burst is issued while `limit` words or more are `due`. That holds until the time `gate`.
    """

    def __init__(self, clients: Sequence[Client], delay: int, limit: float, *, writing: bool) -> None:
        self.clients, self.client, self.delay, self.writing = clients, clients[0], delay, writing
        self.tags = deque([-inf] * OUTSTANDING)
        self.queue: deque[tuple[float, float, Burst, Client]] = deque()
        self.due, self.limit, self.gate = 0, limit, -inf
        self.request = self.change = inf
        self.accepted = self.began = self.drained = -inf
        self.density, self.speed = 0.0, 1.0

    def choose(self) -> None:
        """The address register takes the first burst on offer; at a tie, that of the first client."""
        issue = inf
        if self.due >= self.limit:
            # If the moving burst brings `due` under the limit, find when it does.
            spare = self.limit - 1 - self.due + self.queue[0][2].words if self.density else -1
            self.gate = self.change + 1 - spare / (self.density * self.speed) if spare >= 0 else inf
        if self.tags and self.gate < inf:
            room = self.tags[0] if self.tags[0] > self.gate else self.gate
            if room < self.accepted + 1:
                room = self.accepted + 1
            for client in self.clients:
                if (burst := client.head) and burst.command < len(client.starts):
                    time = client.starts[burst.command] + burst.delay + BURST_DELAY
                    if time < issue and room < issue:
                        issue, self.client = time if time > room else room, client
        self.request = issue + 1

    def accept(self, now: float) -> bool:
        """The memory takes the burst. Returns whether a unit waits for that."""
        client = self.client
        burst, client.head = client.head, next(client.waiting, None)
        assert burst is not None
        client.issued.append(self.request - 1)
        started, released = client.starts[burst.command] + burst.delay, client.issued[burst.held_by] + 1
        ready = (started if started > released else released) + client.data_delay
        due = ready if ready > now + self.delay else now + self.delay
        if not self.queue:
            self.change = due
        self.queue.append((due, ready, burst, client))
        self.tags.popleft()
        self.accepted, self.due = now, self.due + burst.words
        return burst.awaited

    def move(self, now: float) -> Client | None:
        """End the moving burst, if any, and begin the next. Returns the client whose command that ends."""
        finished = None
        if self.density:
            _, _, burst, client = self.queue.popleft()
            self.due -= burst.words
            if burst.last:
                finished = client
                client.began.append(self.began)
        self.density, self.change = 0.0, inf
        if self.queue:
            self.change, ready, burst, _ = self.queue[0]
            if self.change <= now:
                # Two registers let a store's beats run ahead of the memory, and a load's behind it.
                ahead, behind = (burst.slack, 0) if self.writing else (0, burst.slack)
                first = ready if ready > now - ahead else now - ahead
                self.drained = (first if first > self.drained else self.drained) + burst.beats
                cycles, words = self.drained - behind - now, burst.words
                if cycles < words:
                    cycles = words
                self.began, self.density, self.change = now, words / cycles, now + cycles / self.speed
        return finished

    def share(self, now: float, rate: float, taken: float) -> None:
        """From now on, have the words a cycle that the other direction has not `taken`, or at least half."""
        words = rate - taken if taken < rate / 2 else rate / 2
        speed = words / self.density if words < self.density else 1.0
        if speed != self.speed:
            self.change = now + (self.change - now) * self.speed / speed
            self.speed = speed


def serve(
    memory: MemoryModel, read_ahead: int, fetch: Client, load: Client, store: Client, wake: Callable[[], None]
) -> None:
    """Run until nothing is left to do. `wake` lets the units act on what has happened."""
    reads = _Direction([fetch, load], memory.latency - 1, read_ahead, writing=False)
    writes = _Direction([store], 1, inf, writing=True)
    answers: deque[tuple[float, Client | None]] = deque()
    free, rate, now = memory.bursts, memory.words_per_cycle, 0.0
    turns, must_wake = itertools.cycle((reads, writes)), True
    while True:
        if must_wake:
            wake()
            reads.choose()
            writes.choose()
        moving = reads if reads.change <= writes.change else writes
        asking = reads if reads.request <= writes.request else writes
        grant = inf if not free else asking.request if asking.request > now else now

        # The earliest of three events: a write is answered, the memory takes a burst, or one begins or ends.
        if answers and answers[0][0] <= moving.change and answers[0][0] <= grant:
            now, client = answers.popleft()
            free += 1
            writes.tags.append(now)
            writes.choose()
            if must_wake := client is not None:
                store.ended.append(now)
        elif grant < moving.change:
            now = grant
            # Reads and writes take turns at the memory's last free place.
            if free == 1 and reads.request <= now and writes.request <= now:
                asking = next(turns)
            free -= 1
            must_wake = asking.accept(now)
            asking.choose()
        elif moving.change < inf:
            now, ending, drained = moving.change, moving.density, moving.drained
            # Words take turns, so a burst's last one comes half a cycle sooner than at an even rate.
            end = now - 0.5 if moving.speed < 1 and reads.density and writes.density else now
            client = moving.move(now)
            must_wake = client is not None and moving is reads
            if ending and moving is writes:
                answers.append((end + memory.latency, client))
            elif ending:
                free += 1
                reads.tags.append(end + 1)
                if client:
                    client.ended.append(max(end, drained))
            if reads.density:
                reads.share(now, rate, writes.density)
            if writes.density:
                writes.share(now, rate, reads.density)
            reads.choose()
        else:
            return
