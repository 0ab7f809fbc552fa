"""Which store a load must wait for."""

from __future__ import annotations

from collections import deque

import numpy as np

from accel.compiler.issue.command import Command
from accel.compiler.memory import Aliases
from accel.compiler.tiling.transfers import Box, elements
from accel.ir.view import Buffer, Shape, View

RECENT_STORES = 64
EARLY_LOADS = 32
"""Only a kernel's first loads can overtake the last stores before it, so only those are compared."""
DUE = -1

Writers = tuple[np.ndarray, list[Command | None]]
"""For each element of a buffer, the place in a list of the store that wrote it, or `DUE`."""


class StoreHazards:
    """Stores finish in order, so a load waits for the last one that touches it."""

    def __init__(self, aliases: Aliases) -> None:
        self._aliases = aliases
        self._last: dict[Buffer, Command] = {}
        self._unsettled: dict[Buffer, deque[tuple[int, Box | None, Command]]] = {}
        self._recent: dict[Buffer, Writers] = {}
        self._followed: dict[Buffer, Writers] = {}
        self._loads = 0

    def record(self, view: View, offset: int, box: Box, store: Command) -> None:
        buffer = self._aliases.root(view.buffer)[0]
        stores = self._unsettled.setdefault(buffer, deque(maxlen=RECENT_STORES))
        stores.append((offset, None if view.dynamic else box, store))
        if buffer in self._followed:
            writer, every = self._followed[buffer]
            elements(writer, offset, box)[...] = len(every)
            every.append(store)

    def follow(self, view: View, shape: Shape) -> None:
        """Keep track of each element that the kernel in hand is to write, for others that run beside it."""
        buffer = self._aliases.root(view.buffer)[0]
        if buffer not in self._followed:
            self._followed[buffer] = (np.zeros(buffer.size, np.int32), [self._last.get(buffer)])
        view.of(self._followed[buffer][0], shape)[...] = DUE

    def is_stored(self, view: View, shape: Shape, before: int) -> bool:
        """Whether all that is followed of a view was stored by commands up to that place in the order."""
        followed = self._followed.get(self._aliases.root(view.buffer)[0])
        if followed is None:
            return True
        writers = view.of(followed[0], shape)
        store = followed[1][max(writers.max(), 0)]
        return writers.min() != DUE and (store is None or store.order <= before)

    def settle(self) -> None:
        """Make later loads wait for the stores so far. Within a kernel they need not."""
        self._recent, self._followed, self._loads = {}, {}, 0
        for buffer, stores in self._unsettled.items():
            self._last[buffer] = stores[-1][2]
            if all(box is not None for _, box, _ in stores):
                # The oldest store stands for all before it.
                writer = np.zeros(buffer.size, np.uint8)
                for place, (offset, box, _) in enumerate(stores):
                    elements(writer, offset, box or ())[...] = place
                self._recent[buffer] = (writer, [store for _, _, store in stores])
        self._unsettled = {}

    def last_store(self, view: View, offset: int, box: Box) -> Command | None:
        buffer = self._aliases.root(view.buffer)[0]
        known = self._followed.get(buffer)
        if known is None and not view.dynamic and self._loads < EARLY_LOADS:
            known = self._recent.get(buffer)
            self._loads += known is not None
        if known is None:
            return self._last.get(buffer)
        writer, stores = known
        # A load of phases may read a little past the end.
        if offset + sum(max((dim.extent - 1) * dim.memory, 0) for dim in box) >= len(writer):
            return stores[-1]
        return stores[max(elements(writer, offset, box).max(), 0)]
