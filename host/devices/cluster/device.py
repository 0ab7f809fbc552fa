"""A scheduler's workers as one device, whose members come and go."""

from __future__ import annotations

import threading
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack

from accel.engine.config import EngineConfig
from accel.errors import AccelError, InputWarning
from accel.host.devices.base import Device, Job
from accel.host.devices.cluster import worker
from accel.host.devices.cluster.connection import connected, workers_of
from accel.host.devices.cluster.elastic import ElasticSession
from accel.host.devices.cluster.remote import RemoteDevice
from accel.host.devices.group.device import DeviceGroup
from accel.host.devices.session import Session
from accel.host.devices.spreading import Item, Result, spread
from accel.ir.program import Program

LOOK_SECONDS = 0.5
"""The scheduler is asked for its workers at most this often."""


class Cluster(DeviceGroup):
    """One device on each of a scheduler's workers, also on those that join later."""

    def __init__(self, scheduler: str, backend: str | None, engine: EngineConfig | None) -> None:
        with ExitStack() as stack:
            self.client = stack.enter_context(connected(scheduler))
            self._backend = worker.Backend(backend, engine)
            self._workers: dict[str, Device | None] = {
                address: RemoteDevice(self.client, address, self._backend)
                for address in workers_of(self.client)
            }
            super().__init__(list(filter(None, self._workers.values())))
            self._looked, self._looking = time.monotonic(), threading.Lock()
            self._stack = stack.pop_all()

    def current_members(self) -> list[Device]:
        """The members, after taking in the workers that have joined and dropping those that have left."""
        with self._looking:
            if time.monotonic() >= self._looked + LOOK_SECONDS:
                self._workers = {
                    address: self._workers[address] if address in self._workers else self._admitted(address)
                    for address in workers_of(self.client)
                }
                if members := list(filter(None, self._workers.values())):
                    self._set_members(members)
                self._looked = time.monotonic()
            return self.members

    def _admitted(self, address: str) -> Device | None:
        """A late worker that cannot take part must not end a run that goes well without it."""
        try:
            return RemoteDevice(self.client, address, self._backend)
        except (AccelError, ImportError) as error:
            warnings.warn(f"the worker at {address} is not used: {error}", InputWarning, stacklevel=1)
            return None

    def load_whole(self, program: Program) -> Session:
        return ElasticSession(program, super().load_whole, self.current_members)

    def each(self, job: Job[Item, Result], items: Sequence[Item]) -> Iterator[tuple[int, Result]]:
        self.current_members()
        if len(items) == 1:
            return super().each(job, items)
        rates = dict(self._rates())

        def newcomers() -> list[tuple[Device, float]]:
            """The others are too busy for a fair measurement, so a new kind counts as the slowest."""
            slowest = min(rates.values())
            by_kind = {member.name: rate for member, rate in rates.items()}
            joined = [(x, by_kind.get(x.name, slowest)) for x in self.current_members() if x not in rates]
            rates.update(joined)
            return joined

        return spread(list(rates.items()), job, items, self._note_used, newcomers)

    def close(self) -> None:
        self._stack.close()
