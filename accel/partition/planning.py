"""Choosing a program's stages: for speed on several devices, or to fit one device's memory.

The choice is greedy, from the last step backwards. Each axis of that step gives a candidate stage, which
grows while it pays and fits. The best is taken, and the search goes on before it. Steps that gain nothing
from a cut run whole, and neighbouring ones share a stage.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from accel.errors import NoRoomError
from accel.ir import expr as ir
from accel.ir.program import Kernel, Loop, Program, Step, kernels
from accel.ir.splitting import split_out
from accel.ir.view import Buffer
from accel.partition.cuts import Cut, Cutter, box, reads, scatters, writes
from accel.partition.windows import windows

OPERATION = 16
"""Work is counted in multiply-adds. Any other operation, or moving an element, costs this many."""

_WORTHWHILE = 0.9
"""A stage is cut only if it then takes less than this share of its time on the fastest device."""

_LINE = 32
"""Elements that memory moves together, so that a cut across rows costs more than one along them."""

_EXPRESSIONS_PER_OPERATION = 4
"""The expressions of a fused kernel stay in registers, so this many count as one operation."""

_MOST_PIECES = 256
_SMALLER = 0.8
"""A piece that is to be cut again must be at most this share of its kernel's bytes."""


@dataclass(frozen=True)
class Speed:
    """A device's work in a second, and the seconds of one exchange with it and of each byte in that."""

    rate: float
    latency: float
    per_byte: float

    @classmethod
    def nominal(cls, weight: float = 1.0) -> Speed:
        """About a processor's, for when only proportions are known."""
        return cls(rate=1e11 * weight, latency=1e-4, per_byte=2e-10)


@dataclass(frozen=True, eq=False)
class Stage:
    """Steps that run together. Without `cuts` they run whole, as the first share.

    `origins` has the program's kernel for each that stands for half of one.
    """

    steps: tuple[Step, ...]
    cuts: dict[Kernel, Cut] | None = None
    origins: dict[Kernel, Kernel] = field(default_factory=dict)


@dataclass(frozen=True)
class Repeat:
    """A loop that the host counts, because its body has several stages."""

    count: int
    body: Partition


Partition = list[Stage | Repeat]


def stages(partition: Partition) -> Iterator[Stage]:
    for part in partition:
        yield from stages(part.body) if isinstance(part, Repeat) else [part]


def for_speed(program: Program, speeds: Sequence[Speed], *, insist: bool = False) -> Partition:
    """Stages for devices of these speeds, the fastest first. With `insist`, exchanges need not pay."""
    users = program.users

    def choose(steps: Sequence[Step]) -> _Candidate | None:
        found = [each for each in _candidates(steps, speeds, users, math.inf) if each.is_shared]
        gains = [each for each in found if insist or each.seconds < _WORTHWHILE * each.alone]
        if gains:
            return min(gains, key=_relative_time)
        # Trying again only one step earlier would find much the same, and make planning quadratic.
        passed = min((each.taken for each in found), default=0) // 2
        is_plain = passed > 1 and not any(isinstance(step, Loop) for step in steps[-passed:])
        return _Candidate((Stage(tuple(steps[-passed:])),), passed) if is_plain else None

    return _partition(program.steps, choose, math.inf)


def for_memory(program: Program, room: int) -> Partition:
    """Stages whose pieces take at most `room` bytes or, where one axis is not enough, can be cut again."""
    users = program.users

    def choose(steps: Sequence[Step]) -> _Candidate | None:
        if (size := _bytes(steps[-1:])) <= room:
            return None
        # Twice the fewest pieces leaves room for halos. Large halos may need more.
        pieces = 2 * math.ceil(size / room)
        for count in (pieces, 4 * pieces):
            found = (
                _candidates(steps, [Speed.nominal()] * count, users, room) if count <= _MOST_PIECES else []
            )
            if found:
                return min(found, key=_relative_time)
        if isinstance(steps[-1], Loop):
            return None
        # No one axis is enough, so cut this kernel in four, and leave each piece to be cut again.
        if found := _candidates(steps[-1:], [Speed.nominal()] * 4, users, _SMALLER * size):
            return min(found, key=lambda candidate: candidate.largest)
        raise NoRoomError(f"the kernel '{steps[-1].name}' cannot be cut into pieces of {room:,} bytes", room)

    return _partition(program.steps, choose, room)


def _bytes(steps: Sequence[Step]) -> int:
    return Program({}, tuple(steps)).nbytes


@dataclass(frozen=True)
class _Candidate:
    """`parts` replace the last `taken` steps, and take `seconds` where the fastest device takes `alone`."""

    parts: tuple[Stage, ...]
    taken: int
    seconds: float = 0
    alone: float = 0
    largest: int = 0
    """The bytes of the largest piece."""

    @property
    def is_shared(self) -> bool:
        return any(np.count_nonzero(cut.fractions) > 1 for cut in (self.parts[0].cuts or {}).values())


def _relative_time(candidate: _Candidate) -> float:
    return candidate.seconds / candidate.alone


def _partition(
    steps: Sequence[Step], choose: Callable[[Sequence[Step]], _Candidate | None], room: float
) -> Partition:
    """From the last step backwards, since what a share computes follows from what is read later."""
    partition: Partition = []
    while steps:
        last, parts = steps[-1], [Stage((steps[-1],))]
        if candidate := choose(steps):
            parts = list(candidate.parts)
        elif isinstance(last, Loop) and not is_whole(body := _partition(last.body, choose, room)):
            partition, parts = [Repeat(last.count, body), *partition], []
        for part in reversed(parts):
            joined = _joined(part, partition[0], room) if partition else None
            partition = [joined, *partition[1:]] if joined else [part, *partition]
        steps = steps[: -(candidate.taken if candidate else 1)]
    return partition


def _joined(first: Stage, second: Stage | Repeat, room: float) -> Stage | None:
    """Two stages that run whole as one, if it fits."""
    if isinstance(second, Repeat) or first.cuts or second.cuts:
        return None
    steps = first.steps + second.steps
    fits = room == math.inf or _bytes(steps) <= room
    return Stage(steps, None, first.origins | second.origins) if fits else None


def is_whole(partition: Partition) -> bool:
    return len(partition) <= 1 and all(isinstance(part, Stage) and not part.cuts for part in partition)


def _candidates(
    steps: Sequence[Step], speeds: Sequence[Speed], users: Counter[Buffer], room: float
) -> list[_Candidate]:
    """A stage that ends with the last step, for each axis along which that step's last kernel can be cut."""
    *_, (last, _) = kernels(steps[-1:])
    found = []
    for axis in (axis for axis, extent in enumerate(box(last)) if extent > 1):
        is_partial = axis >= len(last.shape) or scatters(last)
        # Parts of a result can be joined only outside a loop, and a scatter's only if it adds.
        if is_partial and (steps[-1] is not last or scatters(last) != last.stores[0].add):
            continue
        ending, rest, origins = steps[-1], [], {}
        if last.reduction and axis >= len(last.shape):
            # The shares store their parts of the reduction, and the rest runs once those have met.
            ending, finish = split_out(last, last.reduction)
            rest, origins = [Stage((finish,), None, {finish: last})], {ending: last}
        estimate = _Estimate(speeds, users.copy())
        if taken := estimate.grow([*steps[:-1], ending], axis, room):
            chosen = (*steps[len(steps) - taken : -1], ending)
            stage = Stage(chosen, {x: estimate.cutter.cuts[x] for x, _ in kernels(chosen)}, origins)
            largest = max([estimate.largest, *(_bytes(each.steps) for each in rest)])
            found.append(_Candidate((stage, *rest), taken, estimate.seconds, estimate.alone, largest))
    return [candidate for candidate in found if candidate.largest <= room]


def _work(cut: Cut, fractions: np.ndarray) -> np.ndarray:
    """A kernel's work for these fractions of its cut axis. What does not move along it is read whole."""
    kernel = cut.kernel
    terms = kernel.macs or OPERATION * kernel.operations
    work = fractions * (
        terms + OPERATION * math.prod(kernel.shape) * len(ir.walk(kernel.values)) / _EXPRESSIONS_PER_OPERATION
    )
    for access in reads(kernel) + writes(kernel):
        moving = [extent for extent, stride in zip(access.box, access.view.strides) if stride]
        elements = OPERATION * min(math.prod(moving), access.view.buffer.size)
        run = abs(access.step(cut.axis, access.view.buffer.size)) * access.box[cut.axis]
        edges = _LINE / run if run else 1
        work = work + elements * np.minimum(fractions + edges, fractions > 0)
    return work


class _Estimate:
    """A stage's time and its largest piece, as it grows."""

    def __init__(self, speeds: Sequence[Speed], users: Counter[Buffer]) -> None:
        self.rates, self.latencies, self.per_byte = np.array(
            [(x.rate, x.latency, x.per_byte) for x in speeds]
        ).T
        self.cutter = Cutter(self.rates)
        self.seconds, self.alone, self.largest = 0.0, 0.0, 0
        self._outside = users
        self._computing = np.zeros(len(speeds))
        self._held: dict[Buffer, np.ndarray] = {}

    def grow(self, steps: Sequence[Step], axis: int, room: float) -> int:
        """Take steps from the end until halos cost more than an exchange would, and return how many."""
        halos = 0.0
        for taken, step in enumerate(reversed(steps)):
            if taken and self._sums_over_samples(step):
                return taken
            # Only the last step's axis is given. The others are cut as their readers need.
            if not self.cutter.add(step, None if taken else axis):
                return taken
            inside = [(self.cutter.cuts[kernel], times) for kernel, times in kernels([step])]
            works = [times * float(_work(cut, np.ones(1))[0]) for cut, times in inside]
            shares = sum(work * cut.fractions for work, (cut, _) in zip(works, inside))
            halos += np.max(shares / self.rates) - sum(works) / self.rates.sum()
            buffers = [buffer for cut, _ in inside for buffer in cut.kernel.buffers]
            held = self._held | {buffer: self._window_bytes(buffer) for buffer in set(buffers)}
            written = [held[x] for x in {view.buffer for cut, _ in inside for view in cut.kernel.writes}]
            largest = int(np.max(sum(held.values())))
            if largest > room or (taken and halos > self._exchange(written).max()):
                return taken
            self._held, self.largest = held, largest
            self._computing += sum(times * _work(cut, cut.fractions) for cut, times in inside) / self.rates
            self._outside.subtract(buffers)
            crossing = [size for buffer, size in held.items() if self._crosses(buffer)]
            self.seconds = float((self._computing + self._exchange(crossing) * (self._computing > 0)).max())
            self.alone += sum(works) / self.rates[0]
        return len(steps)

    def _sums_over_samples(self, step: Step) -> bool:
        """A long sum that keeps only shorter axes may be best cut by its terms, so it ends its own stage."""
        if isinstance(step, Loop) or step.reduction is None:
            return False
        is_long = max(step.reduction.extents, default=0) > max(step.shape, default=0)
        return is_long and (step.macs or OPERATION * step.operations) / self.rates[0] > self.latencies.max()

    def _window_bytes(self, buffer: Buffer) -> np.ndarray:
        if not (uses := self.cutter.uses[buffer]):
            return np.full(len(self.rates), buffer.nbytes)
        return np.array([window.size(buffer) for window in windows(buffer, uses)]) * buffer.dtype.itemsize

    def _crosses(self, buffer: Buffer) -> bool:
        """Inputs and outputs travel with or without a cut."""
        return buffer.role == "state" or (buffer.role == "temporary" and self._outside[buffer] != 0)

    def _exchange(self, sizes: Sequence[np.ndarray]) -> np.ndarray:
        """Each byte travels to the host and away again."""
        return 2 * (self.latencies + self.per_byte * sum(sizes))
