"""Kernels that follow each other and each work row by row, as one routine: a softmax, or a normalisation.

A team of neighbouring threads holds a row in its registers from the first kernel to the last, and joins its
reductions by shuffles. Temporaries that no other kernel uses are never written.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from accel.ir.axes import split
from accel.ir.expr import Expr, Load, Reduce, load
from accel.ir.placement import ceil_div
from accel.ir.program import Kernel
from accel.ir.view import Buffer, View
from accel.opencl.gpu import maps
from accel.opencl.gpu.elements import Bundle, Known, evaluate
from accel.opencl.gpu.maps import WARP
from accel.opencl.planning import private
from accel.opencl.source import Code, Routine
from accel.opencl.values import Value, literal, total_kind

THREADS = 64
SHORTEST, LONGEST = 16, 1024
"""Elements of a row."""
FEWEST_ELEMENTS = 1 << 14
"""Smaller kernels stay apart, so that a profile tells them apart."""
BUSY_THREADS = 512
"""For each compute unit. Teams shrink while there are more, since small ones spend less on joining."""
BUNDLES = (8, 4, 2, 1)


def fused(kernels: Sequence[Kernel], users: Mapping[Buffer, int], units: int) -> RowPlan | None:
    """The plan for as many of the kernels as can share it, if the first reduces rows and others follow."""
    first = kernels[0]
    if len(first.shape) != 1 or not first.reduction or len(first.reduction.extents) != 1:
        return None
    count, length = first.extents
    if not SHORTEST <= length <= LONGEST or count * length < FEWEST_ELEMENTS or not _follows([], first):
        return None
    members = [first]
    for step in kernels[1:]:
        is_flat = step.shape == (count * length,) and not step.reduction
        kernel = split(step, 0, length) if is_flat else step
        is_by_rows = kernel.extents in ((count,), (count, length)) and kernel.shape[:1] == (count,)
        if not is_by_rows or not _follows(members, kernel):
            break
        members.append(kernel)
    if len(members) == 1:
        return None
    team = WARP
    while team > 4 and (team > length or (count * team > BUSY_THREADS * units and length <= 16 * team)):
        team //= 2
    return RowPlan(members, private(members, users), team)


def _follows(earlier: Sequence[Kernel], kernel: Kernel) -> bool:
    """Whether a kernel runs along rows, and meets earlier ones only in the values that a thread has made."""
    used = {buffer for each in earlier for buffer in each.buffers} | {view.buffer for view in kernel.reads}
    written = {view.buffer: view for each in earlier for view in each.writes}
    targets = [view.buffer for view in kernel.writes]
    if len(set(targets)) < len(targets) or not used.isdisjoint(targets):
        return False
    if any(view.dynamic or view.strides[1:] not in ((), (0,), (1,)) for view in kernel.reads + kernel.writes):
        return False
    return all(view in _readings(written[view.buffer]) for view in kernel.reads if view.buffer in written)


def _readings(view: View) -> list[View]:
    """The views that read what one wrote: a row's value may be read for each of its elements too."""
    return [view, replace(view, strides=(*view.strides, 0))] if len(view.strides) == 1 else [view]


@dataclass(frozen=True)
class RowPlan:
    """Each of `kernels` runs over the rows, or over their elements. `private` buffers are never written."""

    kernels: Sequence[Kernel]
    private: frozenset[Buffer]
    team: int
    threads: int = THREADS
    cost: float = maps.LAUNCH

    @property
    def scratch(self) -> int:
        """Bytes through which threads exchange values where they have no shuffles."""
        return 8 * self.threads

    def routines(self) -> list[Routine]:
        code, (count,) = maps.code_for(*self.kernels, threads=self.threads), self.kernels[0].shape
        with maps.counting_saturations(code, *self.kernels):
            self.write(code, f"({code.index_type})task * {self.threads // self.team}", str(count))
        return [maps.routine(code, ceil_div(count * self.team, self.threads), self.threads, self.scratch)]

    def write(self, code: Code, first: str, stop: str) -> None:
        """Each team of a group takes one of the rows from `first`, if that comes before `stop`."""
        writer = _Writer(self, code, first, stop)
        for kernel in self.kernels:
            writer.write(kernel)


class _Writer:
    """`whole` stands for the row, and `parts` for the thread's elements. They know all that was loaded."""

    def __init__(self, plan: RowPlan, code: Code, first_row: str, stop: str) -> None:
        self.plan, self.code = plan, code
        length = plan.kernels[0].extents[1]
        row = code.index(f"{first_row} + thread / {plan.team}")
        member, exists = code.index(f"thread % {plan.team}"), f"{row} < {stop}"
        row = code.index(f"min({row}, ({code.index_type}){stop} - 1)")
        self.whole = Bundle([row], 0, [{}], f"{exists} && {member} == 0")
        self.parts, self.within = [], []
        for first, size in self._turns(length):
            start, within = code.index(f"{first} + {member} * {size}"), "1"
            if first + plan.team * size > length:
                within = f"{start} < {length}"
                start = code.index(f"min({start}, ({code.index_type}){length - 1})")
            self.parts.append(Bundle([row, start], 1, [{} for _ in range(size)], f"{exists} && {within}"))
            self.within.append(within)

    def _turns(self, length: int) -> Iterator[tuple[int, int]]:
        """The first element of each turn of the team, and how many neighbours a thread takes in it."""
        first = 0
        while first < length:
            size = next((each for each in BUNDLES if first + each * self.plan.team <= length), 1)
            yield first, size
            first += size * self.plan.team

    def write(self, kernel: Kernel) -> None:
        bundles = self.parts if len(kernel.shape) == 2 else [self.whole]
        if kernel.reduction:
            self.whole.known[0][kernel.reduction] = self._reduced(kernel.reduction)
        is_kept = [store.view.buffer not in self.plan.private for store in kernel.stores]
        kept = replace(kernel, stores=tuple(store for store, keeps in zip(kernel.stores, is_kept) if keeps))
        for bundle, results in zip(bundles, self._evaluated(kernel.values, bundles)):
            bundle.store(
                self.code, kept, [[x for x, keeps in zip(each, is_kept) if keeps] for each in results]
            )
            for known, values in zip(bundle.known, results):
                known.update(zip(map(load, kernel.writes), values))
        if len(kernel.shape) == 1:
            for view in kernel.writes:
                for known in (known for part in self.parts for known in part.known):
                    known[load(_readings(view)[1])] = self.whole.known[0][load(view)]

    def _evaluated(self, roots: Sequence[Expr], bundles: Sequence[Bundle]) -> list[list[list[Value]]]:
        """The roots' values for each element of each bundle."""
        elements = [element for bundle in bundles for element in bundle.loaded(self.code, roots)]
        results = iter(evaluate(roots, elements))
        for _, known in elements:
            _forget_all_but_loads(known)
        return [[next(results) for _ in bundle.known] for bundle in bundles]

    def _reduced(self, reduction: Reduce) -> Value:
        code, kind, combine = self.code, total_kind(reduction), reduction.primitive.opencl.format
        start = literal(maps.neutral(reduction)).to(kind)
        total = code.let(kind, start, "total")
        for within, results in zip(self.within, self._evaluated([reduction.body], self.parts)):
            for (value,) in results:
                term = value.to(kind) if within == "1" else f"({within} ? {value.to(kind)} : {start})"
                code.line(f"{total} = {combine(total, term)};")
        apart = self.plan.team
        while apart := apart // 2:
            code.line(f"{total} = {combine(total, f'exchanged_{kind}({total}, {apart}, scratch)')};")
        return Value(total, kind)


def _forget_all_but_loads(known: Known) -> None:
    """Each kernel counts its own saturations, even of an expression that another has too."""
    for expr in [expr for expr in known if not isinstance(expr, Load)]:
        del known[expr]
