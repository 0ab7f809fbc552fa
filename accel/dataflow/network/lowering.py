"""From a program to a network.

Kernels are followed in order, with loops written out. A kernel becomes a node for its reduction and one for
the rest of its arithmetic. Stores that only copy become no node at all; see `origins`.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from accel.dataflow.network import nodes
from accel.dataflow.network.nodes import Access, Calculation, Constant, Node, Operand, Stream, picked
from accel.dataflow.network.ordering import kept_bits, loop_order
from accel.dataflow.network.origins import CONSTANT_ZERO, Origins
from accel.errors import InputError
from accel.ir import expr as ir
from accel.ir.axes import split, without_single_axes
from accel.ir.placement import ceil_div
from accel.ir.primitives import SATURATE
from accel.ir.program import Kernel, Loop, Port, Program, Step, Store, kernels
from accel.ir.view import Buffer, Shape, View, dense_strides, span

MOST_KERNELS = 4000
LARGEST_STREAM = 1 << 26
CHANNEL_AXIS = -3
WORTH_TURNING = 0.9
"""Inputs come in row-major order, unless another keeps less than this share of the bits."""


def network_of(program: Program) -> list[Node]:
    """The nodes, each after those that it reads. Pictures enter with channels last if that keeps less."""
    _check_size(program)
    plain = _Lowering(program, channels_last=False).nodes
    if all(len(_long_axes(port.shape)) < -CHANNEL_AXIS for port in program.named("input").values()):
        return plain
    turned = _Lowering(program, channels_last=True).nodes
    return turned if _kept_bits(turned) < WORTH_TURNING * _kept_bits(plain) else plain


def _check_size(program: Program) -> None:
    count = sum(times for _, times in kernels(program.steps))
    if count > MOST_KERNELS:
        raise InputError(
            f"a run has {count:,} kernels with its loops written out, and a dataflow design takes at most "
            f"{MOST_KERNELS:,}; repeat fewer times, or keep the loop's values in states and run it again"
        )
    for buffer in program.buffers:
        _check_elements(buffer.name, buffer.size)


def _check_elements(name: str, count: int) -> None:
    if count > LARGEST_STREAM:
        raise InputError(
            f"'{name}' has {count:,} elements, and a dataflow design takes at most "
            f"{LARGEST_STREAM:,} in a tensor"
        )


def _shape_under(strides: Shape, size: int) -> Shape:
    """A shape of at least `size` elements, whose own strides are those of these that divide each other."""
    shape, covered = [], 1
    for stride in sorted(set(map(abs, strides))):
        if covered < stride < size and stride % covered == 0:
            shape.append(stride // covered)
            covered = stride
    return _long_axes((ceil_div(size, covered), *reversed(shape)))


def _kept_bits(network: list[Node]) -> float:
    readers = (node for node in network if isinstance(node, Calculation))
    return sum(kept_bits(access, node.extents) for node in readers for access in node.accesses)


def _long_axes(shape: Shape) -> Shape:
    return tuple(extent for extent in shape if extent > 1)


def _settled(view: View) -> View:
    """A view whose dynamic offsets can have only one value is static."""
    if view.dynamic and view.dynamic.buffer.low == view.dynamic.buffer.high:
        return View(view.buffer, view.offset + view.dynamic.buffer.low, view.strides)
    return view


def _loads(values: Sequence[ir.Expr]) -> list[ir.Load]:
    return [expr for expr in ir.walk(values) if isinstance(expr, ir.Load)]


def _saturates(values: Sequence[ir.Expr]) -> bool:
    return any(ir.is_apply(expr, SATURATE) for expr in ir.walk(values))


class _Lowering:
    def __init__(self, program: Program, *, channels_last: bool) -> None:
        self.nodes: list[Node] = []
        self._origins = Origins()
        self._tick: Stream | None = None
        for name, port in program.named("input").items():
            self._enter(nodes.Input, name, port, channels_last)
        states = [
            self._enter(nodes.State, name, port, False) for name, port in program.named("state").items()
        ]
        self._run(program.steps)
        for name, port in program.named("output").items():
            stream, order = self._content(name, port.buffer, port.shape, may_reorder=True)
            self._sink(nodes.Output(name=name, extents=stream.node.shape, port=port, order=order), stream)
        written = {view.buffer for kernel, _ in kernels(program.steps) for view in kernel.writes}
        for state in states:
            if isinstance(state, nodes.State) and state.port.buffer in written:
                stream, _ = self._content(state.name, state.port.buffer, state.port.shape)
                self._sink(nodes.Update(name=state.name, extents=stream.node.shape, state=state), stream)
        self._drop_unused()

    def _enter(self, kind: type[nodes.PortNode], name: str, port: Port, channels_last: bool) -> Node:
        shape, buffer = _long_axes(port.shape), port.buffer
        order = list(range(len(shape)))
        if channels_last and len(shape) >= -CHANNEL_AXIS:
            order.append(order.pop(CHANNEL_AXIS))
        node = kind(name=name, extents=picked(shape, order), port=port, order=tuple(order))
        self.nodes.append(node)
        self._origins[buffer][:] = self._origins.of_stream(
            node.add_stream(buffer.low, buffer.high), order
        ).flat
        return node

    def _sink(self, node: Node, stream: Stream) -> None:
        node.accesses.append(Access.whole(stream))
        self.nodes.append(node)

    def _run(self, steps: Sequence[Step]) -> None:
        for step in steps:
            if isinstance(step, Loop):
                for _ in range(step.count):
                    self._run(step.body)
            else:
                self._kernel(without_single_axes(step))

    def _kernel(self, kernel: Kernel) -> None:
        if kernel.stores[0].add or _settled(kernel.stores[0].view).dynamic:
            return self._scatter(kernel)
        kernel = replace(kernel, stores=tuple(_plain(store) for store in kernel.stores))
        if any(self._copied(value, kernel.shape) is None for value in kernel.values):
            kernel = self._aligned(kernel)
        found = {value: self._copied(value, kernel.shape) for value in kernel.values}
        if calculated := [value for value, origins in found.items() if origins is None]:
            streams, order = self._calculate(kernel, calculated)
            for value, stream in zip(calculated, streams, strict=True):
                found[value] = self._origins.of_stream(stream, order)
        for store in kernel.stores:
            store.view.of(self._origins[store.view.buffer], kernel.shape)[...] = found[store.value]

    def _copied(self, value: ir.Expr, shape: Shape) -> np.ndarray | None:
        """The origins of a value that takes no arithmetic."""
        if isinstance(value, ir.Const):
            return np.array(CONSTANT_ZERO + value.value)
        if isinstance(value, ir.Load) and not (view := _settled(value.view)).dynamic:
            return view.of(self._origins[view.buffer], shape).copy()
        return None

    def _aligned(self, kernel: Kernel) -> Kernel:
        """The kernel with axes split, until none runs over several dimensions of a stream that it reads."""
        for view in map(_settled, kernel.reads):
            found = (
                None if view.dynamic else self._origins.split_for(view, kernel.extents[: len(view.strides)])
            )
            if found:
                return self._aligned(split(kernel, *found))
        return kernel

    def _calculate(self, kernel: Kernel, values: list[ir.Expr]) -> tuple[list[Stream], Shape]:
        """A stream for each value, and the order of the kernel's axes in them."""
        rank, total, sums = len(kernel.shape), kernel.reduction, None
        operands = self._operands(kernel.name, values, kernel.shape)
        if total is None:
            order, _ = loop_order(_accesses(operands), kernel.shape, rank, 0)
        else:
            terms = self._operands(kernel.name, [total.body], kernel.extents)
            full_order, places = loop_order(_accesses(terms), kernel.extents, rank, total.bits)
            sums = self._node(kernel.name, kernel.extents, full_order, [total.body], terms)
            sums.terms, sums.fold = places, total.primitive
            stream = sums.add_stream(total.low, total.high)
            order = tuple(axis for axis in full_order if axis < rank)
            if values == [total]:
                return [stream], order
            operands[total] = Operand((Access.along(stream, order, rank),))
        node = self._node(kernel.name, kernel.shape, order, values, operands)
        node.sums = sums
        return [node.add_stream(value.low, value.high) for value in values], order

    def _node(
        self, name: str, extents: Shape, order: Shape, values: list[ir.Expr], operands: dict[ir.Expr, Operand]
    ) -> Calculation:
        operands = {expr: operand.reordered(order) for expr, operand in operands.items()}
        accesses = _accesses(operands) or [Access(self._ticks(), ())]
        node = Calculation(
            name=name, extents=picked(extents, order), values=values, operands=operands, accesses=accesses
        )
        self.nodes.append(node)
        return node

    def _ticks(self) -> Stream:
        if self._tick is None:
            self._tick = nodes.Tick(name="tick", extents=()).add_stream(0, 0)
            self.nodes.append(self._tick.node)
        return self._tick

    def _operands(self, name: str, values: list[ir.Expr], extents: Shape) -> dict[ir.Expr, Operand]:
        return {load: self._operand(name, _settled(load.view), extents) for load in _loads(values)}

    def _operand(self, name: str, view: View, extents: Shape) -> Operand:
        if view.dynamic is None:
            return self._origins.operand(view, extents)
        if view.buffer.role == "constant":
            constant = Constant(view.buffer.data, view.offset, view.strides)
            return Operand(constant=constant, shift=self._origins.operand(view.dynamic, extents))
        axes = tuple(axis for axis in range(len(extents)) if any(part.strides[axis] for part in view.parts()))
        first, last = span(view, extents)
        if any(view.dynamic.strides) or last - first >= math.prod(picked(extents, axes)) - 1:
            return Operand((Access.along(self._gather(name, view, extents, axes), axes, len(extents)),))
        # One offset moves a view that reads its elements again and again, so its span is gathered just once.
        shape = _shape_under(view.strides, last - first + 1)
        whole = View(
            view.buffer, first, dense_strides(shape), replace(view.dynamic, strides=(0,) * len(shape))
        )
        stream = self._gather(name, whole, shape, tuple(range(len(shape))))
        copy = Buffer(name, stream.size, stream.low, stream.high)
        self._origins[copy][:] = self._origins.of_stream(stream, range(len(shape))).flat
        return self._origins.operand(View(copy, view.offset - first, view.strides), extents)

    def _gather(self, name: str, view: View, extents: Shape, axes: Shape) -> Stream:
        _check_elements(name, math.prod(picked(extents, axes)))
        addresses = self._addresses(name, view, extents, axes)
        node = nodes.Indexed(name=name, extents=addresses.node.shape, action="gather")
        return self._indexed(node, view.buffer, addresses)

    def _addresses(self, name: str, view: View, extents: Shape, axes: Shape) -> Stream:
        assert view.dynamic is not None
        first, last = span(view, extents)
        low, high = first + view.dynamic.buffer.low, last + view.dynamic.buffer.high
        address = ir.load(View(Buffer("address", 1, low, high), 0, ()))
        shift = self._origins.operand(view.dynamic, extents)
        operand = Operand(constant=Constant(None, view.offset, view.strides), shift=shift)
        return self._node(name, extents, axes, [address], {address: operand}).add_stream(low, high)

    def _indexed(self, node: nodes.Indexed, buffer: Buffer, *sources: Stream) -> Stream:
        content, _ = self._content(node.name, buffer, (buffer.size,))
        node.accesses += [Access.whole(stream) for stream in (content, *sources)]
        self.nodes.append(node)
        return node.add_stream(buffer.low, buffer.high)

    def _scatter(self, kernel: Kernel) -> None:
        (store,), order = kernel.stores, tuple(range(len(kernel.shape)))
        buffer, value = store.view.buffer, store.value
        addresses = self._addresses(kernel.name, store.view, kernel.shape, order)
        operands = self._operands(kernel.name, [value], kernel.shape)
        values = self._node(kernel.name, kernel.shape, order, [value], operands).add_stream(
            value.low, value.high
        )
        shape = _long_axes((buffer.size,))
        node = nodes.Indexed(name=kernel.name, extents=shape, action="add" if store.add else "put")
        stream = self._indexed(node, buffer, addresses, values)
        self._origins[buffer][:] = self._origins.of_stream(stream, range(len(shape))).flat

    def _content(
        self, name: str, buffer: Buffer, shape: Shape, *, may_reorder: bool = False
    ) -> tuple[Stream, Shape]:
        """A whole buffer as one stream, and the order of its axes. That is row-major unless `may_reorder`."""
        view = View.whole(buffer, shape)
        kernel = self._aligned(without_single_axes(Kernel(name, shape, (Store(view, ir.load(view)),))))
        operands, rank = self._operands(name, kernel.values, kernel.shape), len(kernel.shape)
        (operand,), order = operands.values(), tuple(range(rank))
        if may_reorder:
            order, _ = loop_order(operand.accesses, kernel.shape, rank, 0)
        if len(operand.accesses) == 1 and operand.constant is None:
            access, extents = operand.accesses[0].reordered(order), picked(kernel.shape, order)
            is_dense = all(access.pitch(axis) == math.prod(extents[axis + 1 :]) for axis in range(rank))
            if access.start == 0 and is_dense and access.stream.node.shape == extents:
                return access.stream, order
        node = self._node(name, kernel.shape, order, kernel.values, operands)
        return node.add_stream(buffer.low, buffer.high), order

    def _drop_unused(self) -> None:
        """Saturations are counted, so a node that has any stays."""
        used: set[Node] = set()
        for node in reversed(self.nodes):
            is_counted = isinstance(node, Calculation) and _saturates(node.values)
            if node in used or is_counted or isinstance(node, nodes.PortNode | nodes.Update):
                used |= {node, *(access.stream.node for access in node.accesses)}
        self.nodes = [node for node in self.nodes if node in used]


def _accesses(operands: dict[ir.Expr, Operand]) -> list[Access]:
    return [access for operand in operands.values() for access in operand.all_accesses]


def _plain(store: Store) -> Store:
    return replace(store, view=_settled(store.view))
