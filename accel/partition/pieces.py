"""One share of a stage as a program of its own, over buffers that hold only its windows."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from accel.ir import expr as ir
from accel.ir.axes import sliced, with_views
from accel.ir.format import Format, signed_bits
from accel.ir.primitives import ADD, MAX, MIN, SATURATE, Primitive
from accel.ir.program import Kernel, Loop, Port, Program, Step, Store, kernels
from accel.ir.view import Buffer, Role, Shape, View
from accel.partition.cuts import Cut, Cutter, reads, scatters, writes
from accel.partition.planning import Stage
from accel.partition.windows import UNCUT, Use, Window, windows


@dataclass(frozen=True)
class Owned:
    """What a piece owns of a kernel's store: `source` in its `port` goes to `target` on the host.

    With a `fold`, it is one part of a sum or maximum. `order` is the store's place in the stage.
    """

    order: int
    port: str
    source: View
    target: View
    shape: Shape
    fold: Primitive | None


@dataclass(frozen=True, eq=False)
class Piece:
    """`uploads` has the window that each port needs, and `origins` the stage's kernel for each of its own."""

    share: int
    program: Program
    uploads: dict[str, tuple[Buffer, Window]]
    owned: list[Owned]
    origins: list[Kernel]


def pieces(stage: Stage, fed: Collection[Buffer], wanted: Collection[Buffer]) -> list[Piece]:
    """The shares that have work. `fed` buffers are set outside the stage, and `wanted` ones read there."""
    cuts = stage.cuts or _uncut(stage.steps)
    uses: dict[Buffer, list[Use]] = defaultdict(list)
    for cut in cuts.values():
        for access in reads(cut.kernel) + writes(cut.kernel):
            uses[access.view.buffer].append(cut.use(access))
    found = {buffer: windows(buffer, each) for buffer, each in uses.items()}
    busy = np.flatnonzero(sum(cut.fractions for cut in cuts.values())).tolist()
    builders = (_Builder(share, cuts, {x: each[share] for x, each in found.items()}) for share in busy)
    return [builder.piece(stage.steps, fed, wanted) for builder in builders]


def _uncut(steps: Sequence[Step]) -> dict[Kernel, Cut]:
    cutter = Cutter([1])
    for kernel, _ in kernels(steps):
        cutter.add(kernel, UNCUT)
    return cutter.cuts


def _uncounted(expr: ir.Expr) -> ir.Expr:
    """A saturation in a halo is its owner's to count."""
    if isinstance(expr, ir.Reduce):
        (body,) = ir.rewrite([expr.body], _uncounted)
        return ir.reduce(expr.primitive, expr.extents, body, (expr.low, expr.high))
    if ir.is_apply(expr, SATURATE):
        value, low, high = expr.args
        return ir.apply(MIN, ir.apply(MAX, value, low), high)
    return expr


class _Builder:
    def __init__(self, share: int, cuts: dict[Kernel, Cut], held: dict[Buffer, Window]) -> None:
        self.share, self.windows = share, held
        self.cuts = {kernel: cut for kernel, cut in cuts.items() if cut.fractions[share]}
        self.order = {kernel: place for place, kernel in enumerate(cuts)}
        self.buffers: dict[Buffer, Buffer] = {}
        self.names: dict[Buffer, str] = {}
        self.origins: list[Kernel] = []

    def piece(self, steps: Sequence[Step], fed: Collection[Buffer], wanted: Collection[Buffer]) -> Piece:
        read = {access.view.buffer for kernel in self.cuts for access in reads(kernel)}
        writers: dict[Buffer, list[Cut]] = defaultdict(list)
        for cut in self.cuts.values():
            for view in cut.kernel.writes:
                writers[view.buffer].append(cut)
        uploads: dict[str, tuple[Buffer, Window]] = {}
        ports: dict[str, Port] = {}
        for buffer in (buffer for buffer in self.windows if buffer in read or buffer in writers):
            is_fed, is_wanted = buffer in read and buffer in fed, buffer in writers and buffer in wanted
            local = self.buffers[buffer] = self._local(buffer, writers.get(buffer, []), is_fed, is_wanted)
            if is_fed or is_wanted:
                name = self.names[buffer] = str(len(ports))
                ports[name] = Port(local, (local.size,), Format(signed_bits(local.low, local.high)))
                if is_fed:
                    uploads[name] = (buffer, self.windows[buffer])
        program = Program(ports, tuple(self._steps(steps)))
        owned = [each for cut in self.cuts.values() for each in self._owned(cut, wanted)]
        return Piece(self.share, program, uploads, owned, self.origins)

    def _local(self, buffer: Buffer, writers: list[Cut], is_fed: bool, is_wanted: bool) -> Buffer:
        window, low, high = self.windows[buffer], buffer.low, buffer.high
        size = window.size(buffer)
        if buffer.role == "constant":
            assert buffer.data is not None
            return Buffer(buffer.name, size, low, high, "constant", window.of(buffer.data).ravel())
        if any(cut.is_partial for cut in writers):
            low, high = min(low, 0), max(high, 0)
        is_full = len({cut.kernel for cut in writers}) == 1 and sum(map(self._written, writers)) == size
        role: Role = "temporary"
        if is_fed or is_wanted:
            role = "output" if is_full and not is_fed else "state"
            if not writers:
                role = "input"
        local = Buffer(buffer.name, size, low, high, role)
        if role == "state":
            local.data = np.full(size, buffer.blank, local.dtype)
        elif role == "temporary" and not is_full:
            local.fill = buffer.blank
        return local

    def _written(self, cut: Cut) -> int:
        """How many elements a store is sure to write."""
        if scatters(cut.kernel):
            return 0
        return round(math.prod(cut.kernel.shape) * (1 if cut.is_partial else cut.fractions[self.share]))

    def _steps(self, steps: Sequence[Step]) -> Iterator[Step]:
        for step in steps:
            if isinstance(step, Loop):
                if body := tuple(self._steps(step.body)):
                    yield Loop(step.count, body)
            elif step in self.cuts:
                for kernel in self._kernels(self.cuts[step]):
                    self.origins.append(step)
                    yield kernel

    def _packed(self, view: View) -> View:
        local = self.windows[view.buffer].packed(view, self.buffers[view.buffer])
        return replace(local, dynamic=view.dynamic and self._packed(view.dynamic))

    def _kernels(self, cut: Cut) -> Iterator[Kernel]:
        kernel = cut.kernel
        start, stop, owned = (int(each[self.share]) for each in (*cut.indices, cut.owned))
        if kernel.stores[0].add:
            local = self.buffers[kernel.writes[0].buffer]
            yield Kernel(kernel.name, (local.size,), (Store(View.whole(local, (local.size,)), ir.const(0)),))
        # A share counts the saturations of what it owns, so its halo needs a kernel that counts none.
        quiet = ir.rewrite(kernel.values, _uncounted)
        parts = [(kernel, start, owned), (kernel.storing(quiet), owned, stop)]
        for whole, first, last in [(kernel, start, stop)] if quiet == kernel.values else parts:
            if first < last:
                part = whole if cut.axis == UNCUT else sliced(whole, cut.axis, first, last - first)
                yield with_views(part, part.shape, self._packed)

    def _owned(self, cut: Cut, wanted: Collection[Buffer]) -> Iterator[Owned]:
        kernel, start, owned = cut.kernel, int(cut.indices[0][self.share]), int(cut.owned[self.share])
        if start == owned:
            return
        part = kernel if cut.axis == UNCUT else sliced(kernel, cut.axis, start, owned - start)
        fold = None
        if cut.is_partial:
            fold = kernel.reduction.primitive if kernel.reduction else ADD
        for view in (view for view in part.writes if view.buffer in wanted):
            shape = (view.buffer.size,) if view.dynamic else part.shape
            target = View.whole(view.buffer, shape) if view.dynamic else view
            yield Owned(
                self.order[kernel], self.names[view.buffer], self._packed(target), target, shape, fold
            )
