"""A session that is cut anew when its cluster's workers change."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack

import numpy as np

from accel.errors import InputError
from accel.host.devices.base import Device
from accel.host.devices.session import KernelProfile, Session
from accel.ir.program import Program
from accel.ir.view import Buffer


class ElasticSession(Session):
    """Before a run on other `members` than the last, it calls `load` again and carries its ports over.

    That moves nothing over the network, since the client holds every input and state.
    """

    def __init__(
        self, program: Program, load: Callable[[Program], Session], members: Callable[[], Sequence[Device]]
    ) -> None:
        super().__init__(program)
        self._load, self._members = load, members
        self._loaded_on = set(members())
        self.inner = load(program)
        self._earlier_saturations, self._is_closed = 0, False

    def _current(self) -> Session:
        if self._is_closed:
            raise InputError("the session is closed")
        members = set(self._members())
        if members != self._loaded_on:
            with ExitStack() as on_failure:
                fresh = on_failure.enter_context(self._load(self.program))
                for name in {*self.program.named("input"), *self.program.named("state")} - self._unwritten:
                    buffer = self.port(name).buffer
                    fresh._upload(buffer, self.inner._download(buffer))
                on_failure.pop_all()
            self._earlier_saturations += self.inner.saturations
            self.inner.close()
            self.inner, self._loaded_on = fresh, members
        return self.inner

    def _upload(self, buffer: Buffer, values: np.ndarray) -> None:
        self.inner._upload(buffer, values)

    def _download(self, buffer: Buffer) -> np.ndarray:
        return self.inner._download(buffer)

    def _saturations(self) -> int:
        return self._earlier_saturations + self.inner.saturations

    def _execute(self, repeat: int) -> None:
        if repeat > 0:
            self._current().run(repeat)

    def _profile(self) -> list[KernelProfile]:
        return self._current().profile()

    def close(self) -> None:
        self._is_closed = True
        self.inner.close()
