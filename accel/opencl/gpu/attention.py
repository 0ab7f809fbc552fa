"""A product, kernels that work on the rows of its result, and a product of those rows, as one routine.

Attention is of that form. A group of threads takes a block of rows through all three, and keeps what passes
between them in local memory.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from accel.ir.placement import ceil_div
from accel.ir.program import Kernel
from accel.ir.view import Buffer, View, dense_strides
from accel.opencl.gpu import maps, rows
from accel.opencl.gpu.direct import products as direct
from accel.opencl.gpu.direct.products import DirectPlan
from accel.opencl.gpu.direct.writer import Writer
from accel.opencl.gpu.maps import WARP
from accel.opencl.gpu.rows import RowPlan
from accel.opencl.planning import Machine, private
from accel.opencl.product import Product
from accel.opencl.source import Code, Routine, c_type

HEIGHT = 16
"""The rows of a block: those of one fragment."""
WARPS = (2, 4, 8)
"""Of a group. The fewest are best, so long as a compute unit gets `BUSY_WARPS` in all."""
BUSY_WARPS = 16
UNITS_PER_BLOCK = 4
"""With fewer blocks than that, separate kernels spread better."""
MOST_REGISTERS = 96
"""Of a thread. Left alone, the assembler takes so many that few groups run side by side."""
MOST_ELEMENTS = 64
"""Those of a row that one thread holds."""
OVERREAD = 256
"""Bytes past a block's last row that a product may read."""


def fused(kernels: Sequence[Kernel], users: Mapping[Buffer, int], machine: Machine) -> AttentionPlan | None:
    """The plan for the first few kernels, if they are of that form and have enough blocks."""
    first = Product.of(kernels[0])
    middle = rows.fused(kernels[1:], users, machine.units) if first and kernels[1:] else None
    if not first or not middle or len(kernels) < len(middle.kernels) + 2:
        return None
    last = Product.of(kernels[len(middle.kernels) + 1])
    if not last or not _pass_only_rows(first, middle, last, users):
        return None
    count, length = middle.kernels[0].extents
    blocks = ceil_div(count, HEIGHT)
    warps = next((each for each in WARPS if each * blocks >= BUSY_WARPS * machine.units), WARPS[-1])
    team = max(warps * WARP // HEIGHT, 1 << ((length - 1) // MOST_ELEMENTS).bit_length())
    middle = replace(middle, team=team, threads=warps * WARP)
    opening = [each for each in _block_plans(first, warps, machine) if _writes_rows(each.product, middle)]
    closing = [each for each in _block_plans(last, warps, machine) if _reads_rows(each.product, middle)]
    if not (opening and closing) or blocks * UNITS_PER_BLOCK < machine.units:
        return None
    plan = AttentionPlan(opening[0], middle, closing[0])
    return plan if plan.first.grid[:2] == plan.last.grid[:2] and plan.scratch <= machine.local_bytes else None


def _block_plans(product: Product, warps: int, machine: Machine) -> list[DirectPlan]:
    """First comes the narrowest of those that cross the block in the fewest turns."""
    plans = direct.tilings(product, machine.units, machine.has_tensor_cores, [(1, warps, 1)])
    fitting = (plan for plan in plans if plan.height == HEIGHT and 2 * plan.sum_registers <= MOST_REGISTERS)
    return sorted(fitting, key=lambda plan: (plan.grid[2], plan.width))


def _pass_only_rows(first: Product, middle: RowPlan, last: Product, users: Mapping[Buffer, int]) -> bool:
    """Whether the three share what they write only through temporaries that nothing else uses."""
    scores, *others = (view.buffer for view in first.kernel.writes)
    written = {view.buffer for kernel in middle.kernels for view in kernel.writes}
    if others or sum(view.buffer in written for view in (last.rows.view, last.columns.view)) != 1:
        return False
    earlier = {buffer for kernel in (first.kernel, *middle.kernels) for buffer in kernel.buffers}
    if any(view.buffer in earlier for view in last.kernel.writes) or not written.isdisjoint(
        first.kernel.buffers
    ):
        return False
    early, late = (private([product.kernel, *middle.kernels], users) for product in (first, last))
    is_private = scores in early and all(view.buffer in late for view in _passed(middle, last))
    return is_private and all(view.buffer is not scores for view in first.kernel.reads)


def _passed(middle: RowPlan, last: Product) -> list[View]:
    """The views through which the last product reads what the kernels in the middle made."""
    written = {view.buffer for kernel in middle.kernels for view in kernel.writes}
    return [view for view in last.kernel.reads if view.buffer in written]


def _row_numbers(product: Product) -> dict[int, int]:
    """How far a step along each axis moves in the middle's rows, which count through all the batches."""
    extents = (*product.batch_extents, product.rows.lines)
    return dict(zip((*product.batch, *product.rows.axes), dense_strides(extents)))


def _pitch(product: Product, view: View, middle: RowPlan) -> int | None:
    """The distance between rows, if a product and the kernels in the middle number a buffer's rows alike."""
    count, length = middle.kernels[0].extents
    if len(product.rows.axes) != 1 or product.batches * product.rows.lines != count:
        return None
    pitch = view.strides[product.rows.axes[0]]
    is_dense = all(view.strides[axis] == step * pitch for axis, step in _row_numbers(product).items())
    own = {
        each
        for kernel in middle.kernels
        for each in kernel.reads + kernel.writes
        if each.buffer is view.buffer
    }
    is_alike = own == {View(view.buffer, 0, (pitch, 1))} and view.offset == 0 and not view.dynamic
    return pitch if is_dense and is_alike and pitch >= length else None


def _writes_rows(product: Product, middle: RowPlan) -> bool:
    (view,), columns = product.kernel.writes, product.columns
    is_along = columns.extents == middle.kernels[0].extents[1:] and view.strides[columns.axes[0]] == 1
    return is_along and _pitch(product, view, middle) is not None


def _reads_rows(product: Product, middle: RowPlan) -> bool:
    """Beside its rows, the product's kernel may read a value for each of them, such as a factor."""
    is_along = product.rows.terms == ((middle.kernels[0].extents[1], 1),)
    passed, own = _passed(middle, product), product.rows.view
    if not is_along or passed.count(own) != 1 or _pitch(product, own, middle) is None:
        return False
    return all(view == own or _is_row_value(product, view, middle) for view in passed)


def _is_row_value(product: Product, view: View, middle: RowPlan) -> bool:
    steps = _row_numbers(product)
    by_row = View(view.buffer, 0, tuple(steps.get(axis, 0) for axis in range(len(product.kernel.shape))))
    return view == by_row and any(View(view.buffer, 0, (1,)) in each.writes for each in middle.kernels)


@dataclass(frozen=True)
class AttentionPlan:
    first: DirectPlan
    middle: RowPlan
    last: DirectPlan
    cost: float = maps.LAUNCH

    @property
    def kernels(self) -> list[Kernel]:
        return [self.first.product.kernel, *self.middle.kernels, self.last.product.kernel]

    @property
    def tasks(self) -> int:
        return self.first.grid[0] * self.first.grid[1]

    @property
    def _pitches(self) -> dict[Buffer, int]:
        """Those of the buffers that lie in local memory."""
        first, last = self.first.product, self.last.product
        (scores,) = first.kernel.writes
        passed = {view.buffer: view.strides[last.rows.axes[0]] for view in _passed(self.middle, last)}
        return {scores.buffer: scores.strides[first.rows.axes[0]], **passed}

    def _bytes(self, buffer: Buffer) -> int:
        return HEIGHT * self._pitches[buffer] * buffer.dtype.itemsize

    @property
    def scratch(self) -> int:
        return self.middle.scratch + sum(map(self._bytes, self._pitches)) + OVERREAD

    def routines(self) -> list[Routine]:
        code, lines = maps.code_for(*self.kernels, threads=self.middle.threads), self.first.product.rows.lines
        batch, down = code.unravel("task", self.first.grid[:2])
        top, end = (
            code.index(f"{batch} * {lines} + {down} * {HEIGHT}"),
            code.index(f"({batch} + 1) * {lines}"),
        )
        place = self.middle.scratch
        for buffer, pitch in self._pitches.items():
            # Views count from the buffer's first row, and only the block's are there.
            kind = f"__local {c_type(buffer)} *"
            code.local[buffer] = code.let(kind, f"({kind})(scratch + {place}) - {top} * {pitch}")
            place += self._bytes(buffer)
        with maps.counting_saturations(code, *self.kernels):
            _multiply(self.first, code, batch, down)
            code.line("SYNCHRONISE();")
            teams = self.middle.threads // self.middle.team
            stop = code.index(f"min({top} + {HEIGHT}, {end})")
            with code.loop(0, ceil_div(HEIGHT, teams)) as turn:
                self.middle.write(code, f"{top} + {turn} * {teams}", stop)
            code.line("SYNCHRONISE();")
            _multiply(self.last, code, batch, down)
        return [maps.routine(code, self.tasks, self.middle.threads, self.scratch, MOST_REGISTERS)]


def _multiply(plan: DirectPlan, code: Code, batch: str, down: str) -> None:
    with code.loop(0, plan.grid[2]) as across:
        Writer(plan, code, (batch, down, across)).write()
