"""Devices that share the work in proportion to their speeds."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from accel.errors import InputError
from accel.host.devices.base import Device, Job
from accel.host.devices.group.speed import measure
from accel.host.devices.session import Session
from accel.host.devices.split import SplitSession
from accel.host.devices.spreading import Item, Result, spread
from accel.ir.program import Program
from accel.partition.planning import Speed, for_speed, is_whole

_LEAST_SHARE = 0.02
"""A device that is slower than this, beside the fastest, would delay a cut program with a single row."""


class DeviceGroup(Device):
    """Several open devices as one, which gives the same bits as any of them.

    The members' speeds are measured, and a program is cut only where that is faster. Closing the group
    closes its members.

    Args:
        members: The devices, each once.
        weights: A positive number for each member. The members then take those proportions of everything
            that can be cut, and nothing is measured.

    Raises:
        InputError: There is no member, one is given twice, or the weights do not match them.

    Example:
        >>> with accel.DeviceGroup([accel.open_device("numpy"), accel.open_device("numpy")], [3, 1]) as group:
        ...     group.name
        '2 x numpy'
    """

    def __init__(self, members: Sequence[Device], weights: Sequence[float] | None = None) -> None:
        if not members or len(set(members)) < len(members):
            raise InputError("a group needs at least one device, and takes each once")
        if weights is not None and (
            len(weights) != len(members) or not all(0 < x < math.inf for x in weights)
        ):
            raise InputError(f"a group of {len(members)} needs as many positive weights, not {list(weights)}")
        self.weights = None if weights is None else list(weights)
        self.used: set[Device] = set()
        self._measured: dict[Device, Speed] = {}
        self._set_members(members)

    def _set_members(self, members: Sequence[Device]) -> None:
        self.members = list(members)
        self.memory = min(member.memory for member in members)
        self.prefers_batches = all(member.prefers_batches for member in members)
        self.is_gpu = any(member.is_gpu for member in members)
        self._note_used([])

    @property
    def speeds(self) -> dict[Device, Speed]:
        """The fastest first. Members are measured once, and side by side, as they will run."""
        members = self.members
        if self.weights or len(members) == 1:
            weights = self.weights or [1]
            found = [Speed.nominal(weight / max(weights)) for weight in weights]
        else:
            if unknown := [member for member in members if member not in self._measured]:
                with ThreadPoolExecutor(len(unknown)) as pool:
                    self._measured.update(zip(unknown, pool.map(measure, unknown)))
            found = [self._measured[member] for member in members]
        return dict(sorted(zip(members, found), key=lambda each: -each[1].rate))

    def _note_used(self, members: Sequence[Device]) -> None:
        self.used.update(members)
        names = Counter(
            f"{member.name} (idle)" if self.used and member not in self.used else member.name
            for member in self.members
        )
        self.name = " + ".join(f"{count} x {name}" if count > 1 else name for name, count in names.items())

    def load_whole(self, program: Program) -> Session:
        """Load a program on the fastest member, or cut it among the members if that is faster.

        Args:
            program: What `Graph.compile` returns.

        Returns:
            A session, which the caller closes.

        Raises:
            NoRoomError: The program stays whole, and does not fit the fastest member.
        """
        known = self.speeds
        least = 0 if self.weights else _LEAST_SHARE * max(speed.rate for speed in known.values())
        members = [member for member, speed in known.items() if speed.rate >= least]
        speeds = [known[member] for member in members]
        plan = for_speed(program, speeds, insist=bool(self.weights)) if len(members) > 1 else []
        if is_whole(plan):
            self._note_used(members[:1])
            return members[0].load_whole(program)
        session = SplitSession(program, plan, members)
        self._note_used([members[piece.share] for each in session.pieces.values() for piece in each])
        return session

    def each(self, job: Job[Item, Result], items: Sequence[Item]) -> Iterator[tuple[int, Result]]:
        """Give each next item to whichever member is free. A lone item has its programs cut instead.

        Args:
            job: As for `Device.hosting`. It is set up on each member.
            items: The arguments of the job's function.

        Returns:
            An iterator of each item's index and result, in the order in which they finish.
        """
        if len(items) == 1:
            return spread([(self, 1)], job, items)
        return spread(self._rates(), job, items, self._note_used)

    def _rates(self) -> list[tuple[Device, float]]:
        if not self.weights and len({member.name for member in self.members}) == 1:
            # Taking turns evens out devices of one kind, so they need not be measured.
            return [(member, 1.0) for member in self.members]
        return [(member, speed.rate) for member, speed in self.speeds.items()]

    def close(self) -> None:
        """Close every member."""
        with ExitStack() as stack:
            for member in self.members:
                stack.enter_context(member)
