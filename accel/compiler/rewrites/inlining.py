"""Compute a contraction in the map that reads it in another order, as one that interleaves phases does."""

from __future__ import annotations

from collections.abc import Iterator

from accel.compiler.rewrites.forms import Change, Forms, Temporary
from accel.engine.config import EngineConfig
from accel.ir import expr as ir
from accel.ir.axes import keeping_axes, squeezed
from accel.ir.splitting import substituted


def inlinings(forms: Forms, config: EngineConfig) -> Iterator[Change]:
    for temporary in forms.temporaries():
        if _may_move(forms, temporary) and (change := _inlined(temporary)):
            yield change


def _may_move(forms: Forms, temporary: Temporary) -> bool:
    """Whether the writer would compute the same at the time of its one reader, which could take a sum."""
    writer, (*others, reader) = temporary.writer, temporary.users
    if others != [writer] or not writer.macs or len(writer.stores) > 1 or reader.reduction:
        return False
    views = writer.reads + reader.reads + reader.writes
    if forms.is_in_loop(writer) or forms.is_in_loop(reader) or any(view.dynamic for view in views):
        return False
    return all(forms.is_final(view.buffer, writer) for view in writer.reads)


def _inlined(temporary: Temporary) -> Change:
    """Nothing, unless the reader takes each element once, along the writer's axes."""
    writer, reader = (squeezed(kernel) for kernel in temporary.users)
    (write,), (read, *others) = writer.writes, [v for v in reader.reads if v.buffer is temporary.buffer]
    written, taken = list(zip(writer.shape, write.strides)), list(zip(reader.shape, read.strides))
    if others or read.offset != write.offset or sorted(written) != sorted(taken):
        return {}
    order = [written.index(axis) for axis in taken]
    (value,) = ir.map_views(writer.values, keeping_axes(order, 0, len(order)))
    return {temporary.writer: None, temporary.readers[0]: substituted(reader, ir.load(read), value)}
