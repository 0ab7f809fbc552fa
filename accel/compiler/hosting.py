"""Choose kernels on the lanes that run beside a contraction.

A long sum leaves the lanes idle between drains, and often the port too, while a map or a plain reduction
leaves the array idle. So such a *guest* moves to a contraction, its *host*, if no kernel between the two
depends on it or it on them. It may read the host's own results. Both are then tiled again, to leave each
other room.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from accel.compiler.memory import Aliases
from accel.compiler.tiling import costs
from accel.compiler.tiling.array_search import HOSTING_DRAINS, hosting_tiling
from accel.compiler.tiling.lane_search import guest_tiling
from accel.compiler.tiling.tilings import ArrayTiling, LaneTiling, Tiling
from accel.engine.commands import lane_delay
from accel.engine.config import EngineConfig
from accel.ir.program import Kernel, Loop, Step
from accel.ir.view import Buffer

Guests = dict[Kernel, list[LaneTiling]]
"""Those of each kernel that has any, in the order in which they run."""

LEAST_SHARE, LEAST_CYCLES = 0.02, 2000
"""A kernel is a guest only if it takes that share of its host's cycles, and this many."""
BUSIEST_PORT = 0.97
"""The share of the port's cycles that can be used while the array hardly waits."""
WORTHWHILE = 0.3
"""The share of a guest's cycles that must be hidden."""


def spare_cycles(config: EngineConfig, host: ArrayTiling) -> float:
    """After a subtile's last drain, the array needs the lanes again once it has made two more tiles."""
    chunks = math.prod(host.extents[len(host.kernel.shape) :]) / host.depth
    later_passes = (len(host.routine.steps) - 1) * math.prod(host.subtile) / config.lanes / chunks
    return 2 * host.depth - config.multipliers / config.lanes - later_passes - 2 * lane_delay(config)


def _last_share(guest: LaneTiling, host: ArrayTiling) -> float:
    """The share of a guest that needs its host's last results: a block's, if that sum runs in chunks."""
    kernel = host.kernel
    is_chunked = host.depth * math.prod(kernel.shape) < kernel.operations
    rows = host.block_rows if is_chunked else host.panel_rows
    last_results = rows * math.prod(host.tile[: len(kernel.shape)]) / math.prod(kernel.shape)
    last_subtile = math.prod(guest.tile[: len(guest.kernel.shape)]) / math.prod(guest.kernel.shape)
    return min(last_results + last_subtile, 1)


def _runs_of_kernels(steps: Sequence[Step]) -> Iterator[list[Kernel]]:
    for step in steps:
        if isinstance(step, Loop):
            yield from _runs_of_kernels(step.body)
    for _, run in itertools.groupby(steps, type):
        yield [step for step in run if isinstance(step, Kernel)]


class Hosting:
    """`choose` moves guests out of `tilings` and into `guests`, and replaces their hosts' tilings."""

    def __init__(
        self,
        config: EngineConfig,
        steps: Sequence[Step],
        tilings: dict[Kernel, list[Tiling]],
        aliases: Aliases,
    ) -> None:
        self.config, self.steps, self.tilings = config, steps, dict(tilings)
        self.guests: Guests = {}
        self._alone = {kernel: each[0] for kernel, each in tilings.items() if len(each) == 1}
        self._places = {kernel: place for place, kernel in enumerate(tilings)}
        self._moved = dict(self._places)
        self._reads: dict[Kernel, set[Buffer]] = {}
        self._writes: dict[Kernel, set[Buffer]] = {}
        self._users: dict[Buffer, list[Kernel]] = defaultdict(list)
        for kernel, parts in tilings.items():
            reads = {aliases.root(view.buffer)[0] for each in parts for view in each.kernel.reads}
            writes = {aliases.root(view.buffer)[0] for each in parts for view in each.kernel.writes}
            self._reads[kernel], self._writes[kernel] = reads, writes
            for buffer in reads | writes:
                self._users[buffer].append(kernel)
        self._as_host = functools.cache(self._hosting_tiling)
        self._as_guest = functools.cache(functools.partial(guest_tiling, config))

    def choose(self, wanted: list[Any] | None) -> list[list[int]]:
        """Place the longest guests first, where they gain most or are `wanted`. Returns pairs of places."""
        pairs = []
        for run in _runs_of_kernels(self.steps):
            hosts = [kernel for kernel in run if self._can_host(kernel)]
            guests = [kernel for kernel in run if hosts and self._can_be_guest(kernel)]
            for guest in sorted(guests, key=lambda kernel: -self._alone[kernel].cycles):
                gains = {host: self._gain(guest, host) for host in self._within_reach(guest, hosts)}
                if wanted is None:
                    options = [host for host in gains if gains[host] > WORTHWHILE * self._alone[guest].cycles]
                else:
                    fitting = (host for host in gains if gains[host] > -math.inf)
                    options = [host for host in fitting if self._pair(guest, host) in wanted]
                if options:
                    host = max(options, key=gains.__getitem__)
                    self._move(guest, host)
                    pairs.append(self._pair(guest, host))
        return pairs

    def _pair(self, guest: Kernel, host: Kernel) -> list[int]:
        return [self._places[guest], self._places[host]]

    def _is_plain(self, tiling: Tiling) -> bool:
        return not any(view.dynamic for view in tiling.kernel.reads + tiling.kernel.writes)

    def _can_host(self, kernel: Kernel) -> bool:
        tiling, config = self._alone.get(kernel), self.config
        if not isinstance(tiling, ArrayTiling) or not self._is_plain(tiling):
            return False
        terms = tiling.kernel.operations // math.prod(tiling.kernel.shape)
        return 2 * terms >= HOSTING_DRAINS * config.multipliers / config.lanes

    def _can_be_guest(self, kernel: Kernel) -> bool:
        """One with multiply-adds keeps cycles of its own, by which its utilisation is counted."""
        tiling = self._alone.get(kernel)
        is_long = isinstance(tiling, LaneTiling) and tiling.cycles >= LEAST_CYCLES
        return tiling is not None and is_long and self._is_plain(tiling) and not kernel.macs

    def _within_reach(self, guest: Kernel, hosts: list[Kernel]) -> Iterator[Kernel]:
        """Those at whose time the guest reads and writes what it would at its own."""
        reads, writes = self._reads[guest], self._writes[guest]
        others = {
            other
            for buffer in reads | writes
            for other in self._users[buffer]
            if other is not guest and (buffer in writes or buffer in self._writes[other])
        }
        earlier = {other for other in others if self._places[other] < self._places[guest]}
        end = min((self._moved[other] for other in others - earlier), default=math.inf)
        for host in hosts:
            only_feeds = not writes & (self._reads[host] | self._writes[host])
            before = earlier - {host} if only_feeds else earlier
            is_large = self._alone[guest].cycles >= LEAST_SHARE * self._alone[host].cycles
            place = self._places[host]
            if is_large and place < end and all(self._moved[other] < place for other in before):
                yield host

    def _hosting_tiling(self, host: Kernel) -> ArrayTiling | None:
        tiling = self._alone[host]
        assert isinstance(tiling, ArrayTiling)
        return hosting_tiling(self.config, tiling)

    def _tiled(self, guest: Kernel, host: Kernel) -> tuple[LaneTiling, ArrayTiling] | None:
        """Both as they would run together. They share the slots for results, which have one size."""
        config, hosting = self.config, self._as_host(host)
        if hosting is None:
            return None
        visiting = self._as_guest(self._alone[guest].kernel, spare_cycles(config, hosting))
        if visiting is None:
            return None
        both = (visiting, hosting)
        size = max(each.layout(config, each.routine.stores[0], result=True).size for each in both)
        has_room = size * max(costs.result_slots(each.routine) for each in both) <= config.out_words
        return both if has_room else None

    def _gain(self, guest: Kernel, host: Kernel) -> float:
        """The cycles that are saved, or minus infinity if the two cannot run together."""
        tiled = self._tiled(guest, host)
        if tiled is None:
            return -math.inf
        visiting, hosting = tiled
        present = self.guests.get(host, [])
        before = self._cycles(hosting, present) if present else self._alone[host].cycles
        after = self._cycles(hosting, [*present, visiting])
        if self._reads[guest] & self._writes[host]:
            after += self._alone[guest].cycles * _last_share(visiting, hosting)
        return before + self._alone[guest].cycles - after

    def _cycles(self, host: ArrayTiling, guests: list[LaneTiling]) -> float:
        """The array's, and those of the runs that find no place between its subtiles; or else the port's."""
        spare = spare_cycles(self.config, host)
        pauses = host.kernel.operations / host.depth / math.prod(host.subtile)
        needed = sum(guest.runs / (spare // guest.run_cycles) for guest in guests)
        left = sum(guest.cycles for guest in guests) * max(1 - pauses / needed, 0)
        port = host.port_cycles + sum(guest.port_cycles for guest in guests)
        return max(host.cycles + left, port / BUSIEST_PORT)

    def _move(self, guest: Kernel, host: Kernel) -> None:
        tiled = self._tiled(guest, host)
        assert tiled is not None
        self.tilings[guest], self.tilings[host] = [], [tiled[1]]
        self._moved[guest] = self._places[host]
        # One that waits for the host's results goes last.
        guests = self.guests.setdefault(host, [])
        guests.insert(len(guests) if self._reads[guest] & self._writes[host] else 0, tiled[0])
