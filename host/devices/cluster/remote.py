"""A worker's device, seen from the client. The client keeps every state, so a lost worker loses nothing."""

from __future__ import annotations

import secrets
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from accel.errors import InputError
from accel.host.devices.base import Device, Job
from accel.host.devices.cluster import worker
from accel.host.devices.cluster.connection import call
from accel.host.devices.session import Closing, KernelProfile, Outcome, Session
from accel.host.devices.spreading import Item, Result
from accel.ir.program import Program
from accel.ir.serialise import decode, encode
from accel.ir.view import Buffer

if TYPE_CHECKING:
    from distributed import Client


class RemoteDevice(Device):
    def __init__(self, client: Client, address: str, backend: worker.Backend) -> None:
        self.client, self.address, self.backend = client, address, backend
        name, self.memory, self.prefers_batches, self.config = call(client, address, worker.describe, backend)
        self.name = f"{name} on a worker"

    def load_whole(self, program: Program) -> Session:
        return RemoteSession(self, program)

    def hosting(self, job: Job[Item, Result]) -> _RemoteJob:
        return _RemoteJob(self, job)


class _RemoteJob(Closing):
    def __init__(self, device: RemoteDevice, job: Job[Any, Any]) -> None:
        self._device, self._job, self._key, self._calls = device, job, secrets.token_hex(16), 0
        self._address = device.address
        """The worker that served the last call: another than the device's, if that one is lost."""

    def __call__(self, item: Any, afresh: Any = None) -> Any:
        """`afresh` stands in for the item on a worker that has missed an earlier one."""
        device = self._device
        serve = partial(
            call, device.client, self._address, worker.serve, device.backend, self._key, self._calls
        )
        is_set_up = self._calls > 0
        self._calls += 1
        answer = serve(None, item) if is_set_up else None
        self._address, result = answer or serve(self._job, afresh or item)
        return result

    def close(self) -> None:
        from distributed import fire_and_forget

        client = self._device.client
        if self._calls and client.status == "running":
            with suppress(OSError):
                fire_and_forget(
                    client.submit(worker.drop, self._key, workers=[self._address], allow_other_workers=True)
                )
        self._key, self._calls = secrets.token_hex(16), 0


@dataclass(frozen=True)
class _Run:
    uploads: dict[str, np.ndarray]
    repeat: int
    profiled: bool


@contextmanager
def _running(
    description: Mapping[str, Any], arrays: Mapping[str, np.ndarray], device: Device
) -> Iterator[Callable[[_Run], Outcome]]:
    program = decode(description, arrays)
    changing = [*program.named("output"), *program.named("state")]
    with device.load(program) as session:

        def run(order: _Run) -> Outcome:
            for name, values in order.uploads.items():
                session.upload(name, values)
            return session.outcome(changing, order.repeat, profiled=order.profiled)

        yield run


class RemoteSession(Session):
    """A run is one task, which carries what has changed and brings back the outputs and states."""

    def __init__(self, device: RemoteDevice, program: Program) -> None:
        super().__init__(program)
        self._job: _RemoteJob | None = device.hosting(partial(_running, *encode(program)))
        self._names = {port.buffer: name for name, port in program.ports.items()}
        self._arrays: dict[str, np.ndarray] = {}
        self._changed: set[str] = set()
        self._saturated = 0

    def _upload(self, buffer: Buffer, values: np.ndarray) -> None:
        name = self._names[buffer]
        self._arrays[name] = values.reshape(self.program.ports[name].shape).copy()
        self._changed.add(name)

    def _download(self, buffer: Buffer) -> np.ndarray:
        held = self._arrays.get(self._names[buffer])
        return buffer.initial() if held is None else held.flatten()

    def _saturations(self) -> int:
        return self._saturated

    def _order(self, repeat: int, *, profiled: bool) -> list[KernelProfile]:
        if self._job is None:
            raise InputError("the session is closed")
        news = {name: self._arrays[name] for name in self._changed}
        outputs = self.program.named("output")
        everything = {name: values for name, values in self._arrays.items() if name not in outputs}
        orders = [_Run(each, repeat, profiled) for each in (news, everything)]
        try:
            changed, saturated, profile = self._job(*orders)
        except BaseException:
            # The worker may have taken the step, or part of it.
            self._job.close()
            raise
        self._arrays |= changed
        self._changed.clear()
        self._saturated += saturated
        return profile

    def _execute(self, repeat: int) -> None:
        if repeat > 0:
            self._order(repeat, profiled=False)

    def _profile(self) -> list[KernelProfile]:
        return self._order(1, profiled=True)

    def close(self) -> None:
        if self._job:
            self._job.close()
        self._job = None
