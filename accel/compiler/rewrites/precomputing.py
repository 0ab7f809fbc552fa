"""Work out ahead the offsets of gathers that follow from constants, so that their pattern can be seen."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from accel.compiler.rewrites.forms import Change, Forms
from accel.engine.config import EngineConfig
from accel.ir import expr as ir
from accel.ir import primitives as p
from accel.ir.axes import with_views
from accel.ir.program import Kernel
from accel.ir.view import Buffer, View


def precomputations(forms: Forms, config: EngineConfig) -> Iterator[Change]:
    """An index into any axis but the last is multiplied by that axis's stride, in a kernel of its own."""
    for kernel in forms.kernels():
        store, *others = kernel.stores
        offsets, factor = store.view.buffer, ir.constant_operand(store.value, p.MUL)
        if others or factor is None or offsets.role != "temporary" or len(forms.stores(offsets)) > 1:
            continue
        index = store.value.args[0]
        if not isinstance(index, ir.Load) or index.view.buffer.role != "constant":
            continue
        if index.view.dynamic or store.view.dynamic or forms.is_in_loop(kernel):
            continue
        values, indices = offsets.initial(), index.view.of(index.view.buffer.initial(), kernel.shape)
        store.view.of(values, kernel.shape)[...] = indices.astype("int64") * factor
        known = replace(offsets, role="constant", data=values, fill=None)
        readers = [each for each in forms.users(offsets) if each is not kernel]
        if readers:
            yield {kernel: None} | {each: _reading(each, offsets, known) for each in readers}


def _reading(kernel: Kernel, old: Buffer, new: Buffer) -> Kernel:
    def change(view: View) -> View:
        buffer = new if view.buffer is old else view.buffer
        return replace(view, buffer=buffer, dynamic=view.dynamic and change(view.dynamic))

    return with_views(kernel, kernel.shape, change)
