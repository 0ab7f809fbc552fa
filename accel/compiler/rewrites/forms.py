"""A program's kernels while they are being rewritten."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from accel.compiler.memory import written_by
from accel.ir.program import Kernel, Step, Store, kernels
from accel.ir.view import Buffer

Change = Mapping[Kernel, Kernel | None]
"""What takes the place of some kernels, or None for one that is no longer needed."""


class Temporary(NamedTuple):
    """A buffer that one `store` of one kernel writes. Its `users` are that `writer` and the readers."""

    writer: Kernel
    store: Store
    users: list[Kernel]

    @property
    def buffer(self) -> Buffer:
        return self.store.view.buffer

    @property
    def readers(self) -> list[Kernel]:
        return [kernel for kernel in self.users if kernel is not self.writer]


class Forms:
    """The present form of each of a program's kernels.

    One that takes over another's multiply-adds is `charged` to that one, whose utilisation they count for.
    """

    def __init__(self, steps: Sequence[Step]) -> None:
        listed = list(kernels(steps))
        self.of: dict[Kernel, Kernel | None] = {kernel: kernel for kernel, _ in listed}
        self.charged: dict[Kernel, Kernel] = {}
        self._originals = list(self.of)
        self._repeated = [times > 1 for _, times in listed]
        self.places = {kernel: place for place, kernel in enumerate(self.of)}
        self._users: dict[Buffer, set[Kernel]] = defaultdict(set)
        for kernel in self.of:
            for buffer in kernel.buffers:
                self._users[buffer].add(kernel)

    def apply(self, change: Change) -> None:
        givers = [self._originals[self.places[old]] for old, new in change.items() if old.macs and not new]
        takers = [self._originals[self.places[old]] for old, new in change.items() if new and not old.macs]
        self.charged |= {taker: self.charged.get(giver, giver) for giver, taker in zip(givers, takers)}
        for old, new in change.items():
            place = self.places.pop(old)
            self.of[self._originals[place]] = new
            for buffer in old.buffers:
                self._users[buffer].remove(old)
            if new is not None:
                self.places[new] = place
                for buffer in new.buffers:
                    self._users[buffer].add(new)

    def kernels(self) -> Iterator[Kernel]:
        """From the last to the first, each as it is when its turn comes."""
        return filter(None, (self.of[original] for original in reversed(self._originals)))

    def users(self, buffer: Buffer) -> list[Kernel]:
        return sorted(self._users[buffer], key=self.places.__getitem__)

    def stores(self, buffer: Buffer) -> list[tuple[Kernel, Store]]:
        users = self.users(buffer)
        return [(each, store) for each in users for store in each.stores if store.view.buffer is buffer]

    def is_in_loop(self, kernel: Kernel) -> bool:
        return self._repeated[self.places[kernel]]

    def is_movable(self, buffer: Buffer) -> bool:
        """A gather's or a scatter's offsets are in terms of the buffer as it is."""
        views = (view for kernel in self.users(buffer) for view in kernel.reads + kernel.writes)
        indexed = (part.buffer for view in views if view.dynamic for part in view.parts())
        return buffer.role == "temporary" and buffer not in indexed

    def is_final(self, buffer: Buffer, kernel: Kernel) -> bool:
        """Whether, outside loops, nothing writes the buffer from that kernel on."""
        return all(self.places[writer] < self.places[kernel] for writer, _ in self.stores(buffer))

    def written(self, buffer: Buffer) -> np.ndarray:
        """For each element, whether some kernel may write it."""
        return written_by(buffer, ((store.view, kernel.shape) for kernel, store in self.stores(buffer)))

    def temporaries(self) -> Iterator[Temporary]:
        """Those with one store that may move, each as it is when its turn comes."""
        for buffer in list(self._users):
            if self.is_movable(buffer) and len(stores := self.stores(buffer)) == 1:
                ((writer, store),) = stores
                if all(view.buffer is not buffer for view in writer.reads):
                    yield Temporary(writer, store, self.users(buffer))
