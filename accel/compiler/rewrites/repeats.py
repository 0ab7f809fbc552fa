"""Work that is done twice: a value that is stored in two places, and a sum that two kernels take."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import replace

from accel.compiler.memory import stored_bytes
from accel.compiler.rewrites.forms import Change, Forms
from accel.compiler.rewrites.forwarding import redirected
from accel.engine.config import EngineConfig
from accel.ir import expr as ir
from accel.ir.program import Kernel
from accel.ir.splitting import split_out


def second_copies(forms: Forms, config: EngineConfig) -> Iterator[Change]:
    """The readers of a plain copy read one with a border instead, unless it could stay on chip."""
    for temporary in forms.temporaries():
        writer, store, plain = temporary.writer, temporary.store, temporary.buffer
        if plain.fill is not None or stored_bytes(plain) <= config.local_bytes:
            continue
        for other in writer.stores:
            buffer = other.view.buffer
            is_twin = other is not store and other.value is store.value
            is_alike = (buffer.low, buffer.high) == (plain.low, plain.high)
            if not (is_twin and is_alike and forms.is_movable(buffer) and len(forms.stores(buffer)) == 1):
                continue
            if change := redirected(temporary.readers, writer.shape, store.view, other.view):
                stores = tuple(each for each in writer.stores if each is not store)
                yield {writer: replace(writer, stores=stores), **change}
                break


def repeated_sums(forms: Forms, config: EngineConfig) -> Iterator[Change]:
    """The first kernel stores the sum too, as for the gradients by two biases that are added."""
    for temporary in forms.temporaries():
        summing = [each for each in temporary.readers if each.reduction and not each.macs]
        for first, second in itertools.combinations(summing, 2):
            if change := _sharing_a_sum(forms, first, second):
                yield change
                break


def _sharing_a_sum(forms: Forms, first: Kernel, second: Kernel) -> Change:
    total = first.reduction
    assert total is not None
    if second.reduction is not total or first.shape != second.shape or forms.is_in_loop(first):
        return {}
    if not all(forms.is_final(view.buffer, first) for view in ir.views([total])):
        return {}
    storing, reading = split_out(second, total)
    return {first: replace(first, stores=first.stores + storing.stores), second: reading}
