"""How a graphics processor stores temporaries, so that products find their terms in aligned vectors.

A tensor whose channels a product sums gets them last, and so do those that meet it channel by channel. Rows
of a length that no load divides are padded.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from accel.ir.axes import coalesced, with_views
from accel.ir.expr import load
from accel.ir.interleaving import Interleaved, Planes, Uses, channel_axis, channels_last
from accel.ir.placement import round_up
from accel.ir.program import Kernel, Program, Store, kernels
from accel.ir.view import Buffer, View, dense_strides, span
from accel.opencl.gpu.direct.operands import WORD
from accel.opencl.gpu.elements import WIDEST
from accel.opencl.gpu.streams.layout import line_pitch
from accel.opencl.product import Product

FEWEST_CHANNELS = 16
"""Fewer leave most of a tensor core's terms, or of a warp's lanes, idle."""
SHORTEST_PADDED = 48
"""Elements of a row. Padding would make much of a shorter one."""


def laid_out(program: Program) -> dict[Kernel, Kernel]:
    """The kernels that change, each with its replacement."""
    steps = [kernel for kernel, _ in kernels(program.steps)]
    moved = _Channels(steps).moved
    changed = [_interleaved(kernel, moved) for kernel in steps]
    changed = _with_padded_rows(changed, _pitches(changed, moved.values()))
    return {old: new for old, new in zip(steps, changed) if new is not old}


def staged(kernel: Kernel) -> tuple[Kernel, Kernel] | None:
    """A copy of an operand with its channels last, and the kernel on that, if it is a convolution.

    That serves a port, or a temporary whose other kernels cannot follow. An input's copy outlives a run.
    """
    product = _filtering(kernel)
    if product is None or len(product.rows.terms) < 2 or product.rows.view.dynamic:
        return None
    view, (channels, plane) = product.rows.view, _summed_channels(product)
    source = view.buffer
    if channels < FEWEST_CHANNELS or plane < 2 or source.size % (channels * plane):
        return None
    shape = source.size // (channels * plane), channels, plane
    fill = 0 if source.role == "input" else None
    buffer = Buffer(source.name, source.size, min(source.low, 0), max(source.high, 0), fill=fill)
    copy = Kernel("layout", shape, (Store(View.whole(buffer, shape), load(View.whole(source, shape))),))
    kernel = with_views(
        kernel, kernel.shape, lambda each: replace(each, buffer=buffer) if each == view else each
    )
    moved = Planes(plane, channels, channels * plane).interleaved(buffer, Uses([copy, kernel]))
    if moved is None:
        return None
    return coalesced(_interleaved(copy, {buffer: moved})), coalesced(_interleaved(kernel, {buffer: moved}))


class _Channels:
    """`moved` has the temporaries that get their channels last."""

    def __init__(self, steps: Sequence[Kernel]) -> None:
        self._uses = Uses(steps)
        self.moved: dict[Buffer, Interleaved] = {}
        filters = [each for each in map(_filtering, steps) if each]
        for product in filters:
            self._move(product.rows.view, *_summed_channels(product), FEWEST_CHANNELS)
        count = 0
        while count < len(self.moved):
            count = len(self.moved)
            for kernel in steps:
                self._spread(kernel)
        # A first layer has few channels, which make runs of terms together with a row of its window.
        for product in filters:
            if any(view.buffer in self.moved for view in product.kernel.writes):
                self._move(product.rows.view, *_summed_channels(product), 2)

    def _spread(self, kernel: Kernel) -> None:
        if (axis := channel_axis(kernel, self.moved)) is not None:
            for view in kernel.reads + kernel.writes:
                self._move(view, kernel.shape[axis], view.strides[axis], FEWEST_CHANNELS)

    def _move(self, view: View, channels: int, plane: int, fewest: int) -> None:
        buffer = view.buffer
        if buffer in self.moved or buffer.role != "temporary" or channels < fewest or plane < 2:
            return
        views = self._uses.writes[buffer] + self._uses.reads[buffer]
        # Several kernels may each fill some of the channels, as in a concatenation.
        samples = {stride for each, _ in views for stride in each.strides if stride >= channels * plane}
        for sample in (*sorted(samples), buffer.size):
            if moved := Planes(plane, sample // plane, sample).interleaved(buffer, self._uses):
                self.moved[buffer] = moved
                return


def _filtering(kernel: Kernel) -> Product | None:
    """The kernel as a product whose columns are constant filters, if it is one."""
    product = Product.of(kernel)
    if product is None or not (product.rows.axes and product.columns.axes):
        return None
    if product.rows.is_constant:
        product = replace(product, rows=product.columns, columns=product.rows)
    return product if product.columns.is_constant and product.columns.lines >= FEWEST_CHANNELS else None


def _summed_channels(product: Product) -> tuple[int, int]:
    """The extent and the stride of the widest axis of terms, unless the terms already lie in long runs."""
    terms = [term for term in product.rows.terms if term[0] > 1]
    if not terms or (terms[-1][1] == 1 and terms[-1][0] >= FEWEST_CHANNELS):
        return 0, 0
    return terms[0]


def _interleaved(kernel: Kernel, moved: Mapping[Buffer, Interleaved]) -> Kernel:
    if moved.keys().isdisjoint(kernel.buffers):
        return kernel
    axis = channel_axis(kernel, moved)
    kernel = channels_last(kernel, axis, moved)
    if axis is None or not kernel.reduction or _filtering(kernel):
        return kernel
    return with_views(kernel, kernel.shape, lambda view: _with_taps_first(view, kernel))


def _with_taps_first(view: View, kernel: Kernel) -> View:
    """The constant weights of a depthwise filter with their channels last, like its operand."""
    rank, data = len(kernel.shape), view.buffer.data
    if view.buffer.role != "constant" or data is None or view.dynamic or len(view.strides) == rank:
        return view
    if any(view.strides[: rank - 1]) or not view.strides[rank - 1]:
        return view
    weights = view.of(data, kernel.extents)
    taps_first = weights.transpose(*range(rank - 1), *range(rank, weights.ndim), rank - 1)
    *others, channels = dense_strides(taps_first.shape)
    buffer = replace(view.buffer, size=weights.size, data=taps_first.ravel())
    return View(buffer, 0, (*others[: rank - 1], channels, *others[rank - 1 :]))


def _pitches(steps: Sequence[Kernel], moved: Iterable[Interleaved]) -> dict[Buffer, tuple[int, int]]:
    """The length of some buffers' rows, and the distance that they had better have."""
    pitches = {
        buffer: (length, line_pitch(length, WIDEST))
        for kernel in steps
        for buffer, length in _odd_rows(kernel)
    }
    for each in moved:
        channels = each.planes.channels
        pitches[each.buffer] = channels, round_up(channels, WORD if channels <= WORD else 2 * WORD)
    return pitches


def _with_padded_rows(steps: Sequence[Kernel], pitches: Mapping[Buffer, tuple[int, int]]) -> list[Kernel]:
    uses = Uses(steps)
    padded: dict[Buffer, tuple[Planes, Buffer]] = {}
    for buffer, (length, pitch) in pitches.items():
        rows = Planes(length, buffer.size // length, buffer.size)
        views = uses.writes[buffer] + uses.reads[buffer]
        if pitch > length and all(_keeps_to_rows(rows, *each) for each in views):
            padded[buffer] = rows, replace(buffer, size=rows.channels * pitch)

    def moved(view: View) -> View:
        if view.buffer not in padded:
            return replace(view, dynamic=view.dynamic and moved(view.dynamic))
        rows, buffer = padded[view.buffer]
        (_, row, place), pitch = rows.parts(view), buffer.size // rows.channels
        strides = tuple(down * pitch + along for down, along in zip(row.strides, place.strides))
        return View(buffer, row.offset * pitch + place.offset, strides)

    return [
        kernel if padded.keys().isdisjoint(kernel.buffers) else with_views(kernel, kernel.shape, moved)
        for kernel in steps
    ]


def _odd_rows(kernel: Kernel) -> Iterator[tuple[Buffer, int]]:
    """The temporaries that a product reads or writes in rows that start badly, and their length."""
    product = Product.of(kernel)
    if product is None or not (product.rows.axes and product.columns.axes):
        return
    for view in (product.rows.view, product.columns.view, *kernel.writes):
        buffer = view.buffer
        for length, stride in zip(kernel.extents, view.strides):
            is_row = stride == 1 and length >= SHORTEST_PADDED and length in view.strides
            is_odd = length * buffer.dtype.itemsize % WORD > 0 or line_pitch(length, 1) > length
            if buffer.role == "temporary" and is_row and is_odd and buffer.size % length == 0:
                yield buffer, length


def _keeps_to_rows(rows: Planes, view: View, extents: tuple[int, ...]) -> bool:
    first, last = span(rows.parts(view)[2], extents)
    return not view.dynamic and first >= 0 and last < rows.plane
