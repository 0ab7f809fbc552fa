"""On-chip memories as slots that remember their content, so that what is still there is not loaded again."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Hashable
from dataclasses import dataclass, field

import numpy as np

from accel.compiler.issue.command import Command
from accel.compiler.tiling.footprint import PHASES

ALIGNMENT = 64
"""A multiple of the banks of any memory that is read in aligned vectors."""


@dataclass(eq=False, slots=True)
class Slot:
    """`writers` fill it. It can be filled again once `reader`, the last command to use it, has finished."""

    address: int
    reader: Command | None = None
    writers: list[Command] = field(default_factory=list)
    loads: list[Command] = field(default_factory=list)
    """For offsets: the loads that use them."""
    is_odd: bool = False
    """Whether it was dealt, and its first element went to the second plane."""

    @property
    def quarters(self) -> int:
        """The address of that element, with its phase."""
        return self.address * PHASES + self.is_odd * PHASES // 2


class Slots:
    """One memory. Each kernel divides it anew, and the slot used longest ago is filled first."""

    def __init__(self, capacity: int) -> None:
        self.capacity, self.size = capacity, capacity
        self._slots: OrderedDict[Hashable, Slot] = OrderedDict({object(): Slot(0)})
        self._readers: list[Command | None] = [None]
        self._last_read = np.zeros(capacity, np.int64)

    def divide(self, size: int) -> None:
        """Forget the content. A new slot waits for the last reader of any word in it."""
        used = [slot for slot in self._slots.values() if slot.reader]
        for slot in sorted(used, key=lambda slot: slot.reader.order if slot.reader else 0):
            words = self._last_read[slot.address : slot.address + self.size]
            previous = self._readers[words.max()]
            if previous is not slot.reader:
                words[:] = len(self._readers)
                self._readers.append(slot.reader)
        count = self.capacity // size

        def last_reads(start: int) -> np.ndarray:
            return self._last_read[start : start + count * size].reshape(count, size).max(1)

        # What is left over goes to the end that frees the first slot sooner.
        spare = self.capacity % size // ALIGNMENT * ALIGNMENT
        start = min(0, spare, key=lambda each: last_reads(each).min())
        latest, self.size = last_reads(start), size
        order = np.argsort(latest, kind="stable").tolist()
        self._slots = OrderedDict(
            (object(), Slot(start + place * size, self._readers[latest[place]])) for place in order
        )

    def find(self, content: Hashable) -> Slot | None:
        slot = self._slots.get(content)
        if slot is not None:
            self._slots.move_to_end(content)
        return slot

    def take(self, content: Hashable = None) -> Slot:
        """A slot to fill. Content that is not named cannot be found again."""
        _, slot = self._slots.popitem(last=False)
        self._slots[object() if content is None else content] = slot
        slot.writers, slot.is_odd = [], False
        return slot
