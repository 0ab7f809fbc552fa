"""Running a program over large pictures in strips, so that the process stays within a budget of memory."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Mapping

import numpy as np

from accel.host.devices.base import Device
from accel.host.devices.split import StagedSession
from accel.ir.program import Program, kernels
from accel.ir.view import Buffer
from accel.partition.pieces import Owned, Piece
from accel.partition.planning import Partition, Stage, stages
from accel.partition.preparing import ready_for_strips
from accel.partition.strips import in_strips, strips_of


class StripSession(StagedSession):
    """The host keeps what passes between stages, for as long as it is needed. Strips run one at a time."""

    def __init__(self, program: Program, device: Device, room: int) -> None:
        super().__init__(program, program.steps)
        self._device = device
        steps, self._origins = ready_for_strips(program)
        self.plan = in_strips(steps, room)
        self._users: Counter[Buffer] = Counter()
        self._writers: Counter[Buffer] = Counter()
        for stage in stages(self.plan):
            self._users.update(_used([stage]))
            self._writers.update(_written(stage))

    def _upload(self, buffer: Buffer, values: np.ndarray) -> None:
        self._arrays[buffer] = values.copy()

    def close(self) -> None:
        self._arrays.clear()

    def _execute(self, repeat: int) -> None:
        for _ in range(repeat):
            for place, part in enumerate(self.plan):
                self._run([part])
                for buffer in _used([part]) - _used(self.plan[place + 1 :]):
                    if buffer.role == "temporary":
                        self._arrays.pop(buffer, None)

    def exchange(self, inputs: Mapping[str, np.ndarray], outputs: Mapping[str, np.ndarray]) -> None:
        """Strips come from the caller's arrays and go to them, as a copy of each could fill the budget."""
        bound = {
            name: array
            for name, array in {**inputs, **outputs}.items()
            if self.port(name).buffer.role != "state"
            and array.shape == self.port(name).shape
            and array.flags.c_contiguous
        }
        with self.lock:
            self._arrays.update({self.port(name).buffer: array.reshape(-1) for name, array in bound.items()})
            try:
                super().exchange(
                    {name: array for name, array in inputs.items() if name not in bound},
                    {name: array for name, array in outputs.items() if name not in bound},
                )
            finally:
                for name in bound:
                    del self._arrays[self.port(name).buffer]

    def _run_stage(self, stage: Stage) -> None:
        written = _written(stage)
        fed = {
            buffer
            for buffer in _used([stage])
            if buffer.role in ("input", "state") or self._writers[buffer] > (buffer in written)
        }
        wanted = {buffer for buffer in written if buffer.role != "temporary" or self._users[buffer] > 1}
        # A result waits for the stage's end if another strip may read or store the same elements.
        contested = {buffer for buffer in wanted if buffer in fed or _stores_overlap(stage, buffer)}
        delayed: list[tuple[Owned, np.ndarray]] = []
        for strip in strips_of(stage, fed, wanted):
            for part, values in self._run_strip(strip):
                if part.target.buffer in contested:
                    delayed.append((part, values.copy()))
                else:
                    self._store(part, values)
        delayed.sort(key=lambda result: -result[0].order)
        while delayed:
            self._store(*delayed.pop())

    def _run_strip(self, piece: Piece) -> list[tuple[Owned, np.ndarray]]:
        with self._device.load(piece.program) as session:
            for port, (buffer, window) in piece.uploads.items():
                session.upload(port, window.of(self._arrays[buffer]).ravel())
            names = {part.port for part in piece.owned}
            ports, saturated, profiles = session.outcome(names, profiled=self._profiles is not None)
        self._saturated += saturated
        for origin, profile in zip(piece.origins, profiles):
            assert self._profiles is not None
            self._profiles[self._origins[origin]].add(profile)
        return [(part, part.source.of(ports[part.port], part.shape)) for part in piece.owned]

    def _store(self, part: Owned, values: np.ndarray) -> None:
        part.target.of(self._arrays[part.target.buffer], part.shape)[...] = values


def _used(plan: Partition) -> set[Buffer]:
    return {
        buffer for stage in stages(plan) for kernel, _ in kernels(stage.steps) for buffer in kernel.buffers
    }


def _written(stage: Stage) -> set[Buffer]:
    return {view.buffer for kernel, _ in kernels(stage.steps) for view in kernel.writes}


def _stores_overlap(stage: Stage, buffer: Buffer) -> bool:
    """Whether two of a stage's stores may write one element. NumPy decides, on untouched memory."""
    stores = [(view, x.shape) for x, _ in kernels(stage.steps) for view in x.writes if view.buffer is buffer]
    if any(view.dynamic for view, _ in stores):
        return True
    unused = np.empty(buffer.size, np.int8)
    pairs = itertools.combinations([view.of(unused, shape) for view, shape in stores], 2)
    try:
        return any(np.shares_memory(first, second, max_work=10_000) for first, second in pairs)
    except np.exceptions.TooHardError:
        return True
