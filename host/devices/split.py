"""A program that runs in pieces: on several devices at once, or on one that it does not fit.

`accel.partition` cuts the program into stages, and each stage into pieces, which are programs of their own.
The host keeps every buffer that passes between stages, with a version number that each write raises. A piece
is sent only the buffers whose version it has not seen, and its results are gathered before the next stage.
"""

from __future__ import annotations

import functools
import itertools
from abc import abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Protocol

import numpy as np

from accel.errors import InputError
from accel.host.devices.session import KernelProfile, Outcome, Session
from accel.ir.program import Kernel, Program, Step, kernels
from accel.ir.view import Arrays, Buffer
from accel.partition.pieces import Piece, pieces
from accel.partition.planning import Partition, Repeat, Stage, for_memory, stages


class Loader(Protocol):
    """What a split session needs of a `Device`."""

    memory: int
    concurrency: int

    def load(self, program: Program) -> Session: ...


class StagedSession(Session):
    """A session whose buffers the host keeps, and which runs a partition of `steps` stage by stage."""

    def __init__(self, program: Program, steps: Sequence[Step]) -> None:
        super().__init__(program)
        self._steps, self._arrays, self._saturated = steps, Arrays(), 0
        self._profiles: dict[Kernel, KernelProfile] | None = None

    @abstractmethod
    def _run_stage(self, stage: Stage) -> None:
        """Run a stage's pieces. Add their saturations, and their profiles if there are `_profiles`."""

    def _run(self, plan: Partition) -> None:
        for part in plan:
            if isinstance(part, Repeat):
                for _ in range(part.count):
                    self._run(part.body)
            else:
                self._run_stage(part)

    def _download(self, buffer: Buffer) -> np.ndarray:
        return self._arrays[buffer].copy()

    def _saturations(self) -> int:
        return self._saturated

    def _profile(self) -> list[KernelProfile]:
        """Times and cycles add up over the pieces."""
        listed = kernels(self._steps)
        self._profiles = {kernel: KernelProfile(kernel.name, kernel.macs * times) for kernel, times in listed}
        try:
            self.run()
            return list(self._profiles.values())
        finally:
            self._profiles = None


class SplitSession(StagedSession):
    """Share `n` of each stage runs on device `n`, or every share on a lone device.

    A device keeps its pieces loaded if they all fit, and gets only what has changed. Otherwise they stream
    through it, and the next piece is sent while one runs.
    """

    def __init__(self, program: Program, plan: Partition, devices: Sequence[Loader]) -> None:
        super().__init__(program, program.steps)
        self.plan, self._devices = plan, devices
        self.pieces = _pieces(program, list(stages(plan)))
        self._versions: Counter[Buffer] = Counter()
        self._sent: dict[Piece, dict[str, int]] = defaultdict(dict)
        self._loaded: dict[Piece, Session] = {}
        self._pools = {device: ThreadPoolExecutor(device.concurrency) for device in devices}
        try:
            for loading in [pool.submit(self._keep, device) for device, pool in self._pools.items()]:
                loading.result()
        except BaseException:
            self.close()
            raise

    def _device(self, piece: Piece) -> Loader:
        return self._devices[piece.share % len(self._devices)]

    def _keep(self, device: Loader) -> None:
        own = [piece for each in self.pieces.values() for piece in each if self._device(piece) is device]
        if len(self._devices) > 1 and (len(own) == 1 or sum(x.program.nbytes for x in own) <= device.memory):
            for piece in own:
                self._loaded[piece] = device.load(piece.program)

    def close(self) -> None:
        for pool in self._pools.values():
            pool.shutdown(cancel_futures=True)
        for session in self._loaded.values():
            session.close()
        self._pools, self._loaded = {}, {}

    def _upload(self, buffer: Buffer, values: np.ndarray) -> None:
        self._arrays[buffer][:] = values
        self._versions[buffer] += 1

    def _execute(self, repeat: int) -> None:
        if not self._pools:
            raise InputError("the session is closed")
        self._run([Repeat(repeat, self.plan)])

    def _run_stage(self, stage: Stage) -> None:
        own = self.pieces[stage]
        running = [self._pools[self._device(piece)].submit(self._run_piece, piece) for piece in own]
        try:
            outcomes = [each.result() for each in running]
        except BaseException:
            wait([each for each in running if not each.cancel()])
            # The pieces that did finish are a step ahead of the host.
            self._sent.clear()
            raise
        self._gather(own, outcomes)
        for piece, (_, saturated, profiles) in zip(own, outcomes):
            self._saturated += saturated
            for origin, profile in zip(piece.origins, profiles):
                assert self._profiles is not None
                self._profiles[stage.origins.get(origin, origin)].add(profile)

    @contextmanager
    def _session(self, piece: Piece) -> Iterator[Session]:
        if piece in self._loaded:
            yield self._loaded[piece]
            return
        device = self._device(piece)
        self._sent[piece].clear()
        with device.load(piece.program) as session:
            yield session

    def _run_piece(self, piece: Piece) -> Outcome:
        with self._session(piece) as session:
            for port, (buffer, window) in piece.uploads.items():
                if self._sent[piece].get(port) != self._versions[buffer]:
                    session.upload(port, window.of(self._arrays[buffer]).ravel())
                    self._sent[piece][port] = self._versions[buffer]
            ports = {part.port for part in piece.owned}
            return session.outcome(ports, profiled=self._profiles is not None)

    def _gather(self, own: Sequence[Piece], outcomes: Sequence[Outcome]) -> None:
        """In the order of the stores, since a later one may replace part of an earlier one."""
        results = [
            (result, result.source.of(ports[result.port], result.shape))
            for piece, (ports, *_) in zip(own, outcomes)
            for result in piece.owned
        ]
        results.sort(key=lambda each: each[0].order)
        for _, parts in itertools.groupby(results, lambda each: each[0].order):
            same = list(parts)
            if fold := same[0][0].fold:
                same = [(same[0][0], functools.reduce(fold.numpy, (x.astype(np.int64) for _, x in same)))]
            for result, values in same:
                result.target.of(self._arrays[result.target.buffer], result.shape)[...] = values
        written = {result.target.buffer for result, _ in results}
        self._versions.update(written)
        if len(own) == 1:
            # A lone piece has computed all that changed, so its own copies are current.
            self._sent[own[0]] = {
                port: self._versions[buffer] for port, (buffer, _) in own[0].uploads.items()
            }


def streamed(device: Loader, program: Program, room: int) -> SplitSession:
    """A program in pieces of `room` bytes. One that no cut makes small enough is refused before it runs."""
    session = SplitSession(program, for_memory(program, room), [device])
    for each in session.pieces.values():
        largest = max((piece.program for piece in each), key=lambda part: part.nbytes)
        if largest.nbytes > room:
            streamed(device, largest, room).close()
    return session


def _pieces(program: Program, listed: Sequence[Stage]) -> dict[Stage, list[Piece]]:
    inside = {stage: [kernel for kernel, _ in kernels(stage.steps)] for stage in listed}
    writes = {stage: {view.buffer for x in each for view in x.writes} for stage, each in inside.items()}
    uses = {stage: {buffer for x in each for buffer in x.buffers} for stage, each in inside.items()}
    writers, users = (Counter(itertools.chain(*each.values())) for each in (writes, uses))
    ports = {port.buffer for port in program.ports.values()}
    found = {}
    for stage in listed:
        written_elsewhere = writers - Counter(writes[stage])
        fed = {x for x in uses[stage] if x.role in ("input", "state") or x in written_elsewhere}
        found[stage] = pieces(stage, fed, {x for x in writes[stage] if x in ports or users[x] > 1})
    return found
