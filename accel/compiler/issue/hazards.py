"""Which store a load must wait for."""

from __future__ import annotations

from collections import deque

import numpy as np

from accel.compiler.issue.command import Command
from accel.compiler.memory import Aliases
from accel.compiler.tiling.transfers import Box
from accel.ir.view import Buffer, View

RECENT_STORES = 64
EARLY_LOADS = 32
"""Only a kernel's first loads can overtake the last stores before it, so only those are compared."""


class StoreHazards:
    """Stores finish in order, so a load waits for the last one that touches it."""

    def __init__(self, aliases: Aliases) -> None:
        self._aliases = aliases
        self._last: dict[Buffer, Command] = {}
        self._unsettled: dict[Buffer, deque[tuple[int, Box | None, Command]]] = {}
        self._recent: dict[Buffer, tuple[np.ndarray, list[Command]]] = {}
        self._loads = 0

    def record(self, view: View, offset: int, box: Box, store: Command) -> None:
        stores = self._unsettled.setdefault(self._aliases.root(view.buffer)[0], deque(maxlen=RECENT_STORES))
        stores.append((offset, None if view.dynamic else box, store))

    def settle(self) -> None:
        """Make later loads wait for the stores so far. Within a kernel they need not."""
        self._recent, self._loads = {}, 0
        for buffer, stores in self._unsettled.items():
            self._last[buffer] = stores[-1][2]
            if all(box is not None for _, box, _ in stores):
                # The oldest store stands for all before it.
                writer = np.zeros(buffer.size, np.uint8)
                for place, (offset, box, _) in enumerate(stores):
                    _elements(writer, offset, box or ())[...] = place
                self._recent[buffer] = (writer, [store for _, _, store in stores])
        self._unsettled = {}

    def last_store(self, view: View, offset: int, box: Box) -> Command | None:
        buffer = self._aliases.root(view.buffer)[0]
        if buffer not in self._recent or view.dynamic or self._loads >= EARLY_LOADS:
            return self._last.get(buffer)
        self._loads += 1
        writer, stores = self._recent[buffer]
        # A load of phases may read a little past the end.
        if offset + sum(max((dim.extent - 1) * dim.memory, 0) for dim in box) >= len(writer):
            return stores[-1]
        return stores[_elements(writer, offset, box).max()]


def _elements(flat: np.ndarray, offset: int, box: Box) -> np.ndarray:
    return np.ndarray([dim.extent for dim in box], flat.dtype, flat.data, offset, [dim.memory for dim in box])
