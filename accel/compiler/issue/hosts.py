"""Issues a contraction, and between its subtiles the runs of other kernels that need only the lanes."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace

from accel.compiler.hosting import spare_cycles
from accel.compiler.issue.contractions import ContractionIssuer
from accel.compiler.issue.maps import MapIssuer, boxes
from accel.compiler.issue.routines import LaneIssuer
from accel.compiler.issue.traffic import offset_at
from accel.compiler.tiling.tilings import ArrayTiling, LaneTiling
from accel.ir.view import Buffer

AHEAD = 1.05
"""The guests go this much faster than their host, so that they end first."""
LAG = 4000
"""The array's cycles in which a result is taken to be stored and loaded again."""
MOST_TRIED = 32
"""A guest's subtiles that are looked at, after one of the host's, for one whose operands are there."""


class HostIssuer:
    """The guests run one after another, at an even pace. One that reads the host's results follows them."""

    def __init__(self, lanes: LaneIssuer, host: ArrayTiling, guests: Sequence[LaneTiling]) -> None:
        self.lanes, self.traffic, self.guests = lanes, lanes.traffic, guests
        self.spare = spare_cycles(self.traffic.config, host)
        self.traffic.begin_kernel(longest_load=self.spare)
        read = {self._root(view.buffer) for guest in guests for view in guest.kernel.reads}
        for view in host.kernel.writes:
            if self._root(view.buffer) in read:
                self.traffic.hazards.follow(view, host.kernel.shape)
        self.host = ContractionIssuer(lanes, host, self._between)
        self._pace = AHEAD * sum(guest.port_cycles for guest in guests) / host.cycles
        self._now = self._earned = 0.0
        self._lately: deque[tuple[float, int]] = deque()
        self._settled = self.traffic.issued
        self._runs = self._guest_runs()
        self._next = next(self._runs, None)

    def _root(self, buffer: Buffer) -> Buffer:
        return self.traffic.memory.aliases.root(buffer)[0]

    def blocks(self) -> Iterator[None]:
        """Issue them all, pausing before each panel, and before each run that is left at the end."""
        yield from self.host.blocks()
        self._settled = self.traffic.issued
        for _ in self._runs:
            yield

    def _between(self, cycles: int) -> None:
        self._now += cycles
        self._earned += cycles * self._pace
        self._lately.append((self._now, self.traffic.issued))
        while self._lately[0][0] <= self._now - LAG:
            _, self._settled = self._lately.popleft()
        spare = self.spare
        while self._earned > 0 and spare > 0:
            guest = self._next
            if guest and guest.run_cycles > spare:
                return
            self._next = next(self._runs, None)
            if guest:
                self._earned -= guest.port_cycles / guest.runs
                spare -= guest.run_cycles
            elif not self._next:
                return

    def _guest_runs(self) -> Iterator[LaneTiling | None]:
        """Pauses with the guest whose run comes next, or with None while that must wait for the host."""
        for guest in self.guests:
            issuer = MapIssuer(self.lanes, guest, self.host.epilogue)
            waiting, tried = deque(boxes(guest.kernel.shape, guest.tile)), 0
            while waiting:
                if self._can_start(guest, *waiting[0]):
                    tried = 0
                    yield from (guest for _ in issuer.subtile(*waiting.popleft()))
                    continue
                waiting.rotate(-1)
                tried += 1
                if tried % min(MOST_TRIED, len(waiting)) == 0:
                    yield None

    def _can_start(self, guest: LaneTiling, origin: tuple[int, ...], extents: tuple[int, ...]) -> bool:
        extents += guest.extents[len(extents) :]
        return all(
            self.traffic.hazards.is_stored(
                replace(view, offset=offset_at(view, origin)), extents[: len(view.strides)], self._settled
            )
            for view in guest.kernel.reads
        )
