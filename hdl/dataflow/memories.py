"""Memories that are made of the cells which the plan counted."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from amaranth.lib.memory import Memory

from accel.dataflow.circuits.tables import Rom
from accel.dataflow.circuits.technology import Resources


def ram(shape: Any, depth: int, cells: Resources, init: Sequence[Any] = ()) -> Memory:
    """Nothing that is read while it is being written is ever used, so tools need not care what it gives."""
    style = "block" if cells["block_rams"] else "distributed"
    return Memory(shape=shape, depth=depth, init=init, attrs={"ram_style": style, "no_rw_check": 1})


def rom(table: Rom) -> Memory:
    depth, width = table.bits.shape
    style = "block" if table.is_block else "logic"
    return Memory(shape=width, depth=depth, init=table.words(), attrs={"rom_style": style})
