"""Commands as words: only those that differ from the unit's last command."""

from __future__ import annotations

from array import array
from collections.abc import Iterable

from accel.compiler.issue.command import Command
from accel.engine.commands import (
    LARGEST_PAYLOAD,
    PAYLOAD_BITS,
    WORD_BYTES,
    Control,
    Descriptor,
    Unit,
    descriptors,
)
from accel.engine.config import FETCH_BURST, EngineConfig


class _UnitState:
    """What a unit's descriptor holds. After a jump nothing is known."""

    def __init__(self, descriptor: Descriptor) -> None:
        self.register = descriptor.first_register
        self.after, self.after_store = descriptor.fields["after"], descriptor.fields.get("after_store")
        self._after_mask = self.after.mask
        self.bits = self.known = 0
        self.stores_awaited = -1

    def write(self, command: Command, words: array[int]) -> None:
        awaited = max([other.number for other in command.after], default=0)
        bits, care = command.bits | awaited << self.after.position, command.care | self._after_mask
        stores = command.after_store.number if command.after_store else 0
        if self.after_store and stores > self.stores_awaited:
            self.stores_awaited = stores
            bits |= stores << self.after_store.position
            care |= self.after_store.mask
        # The first word launches the command, so it is always written, and last.
        changed = ((bits ^ self.bits) | ~self.known) & care | 1
        self.bits = self.bits & ~care | bits
        while changed:
            word = (changed.bit_length() - 1) // PAYLOAD_BITS
            position = word * PAYLOAD_BITS
            payload = (self.bits >> position) & LARGEST_PAYLOAD
            words.append((self.register + word) << PAYLOAD_BITS | payload)
            self.known |= LARGEST_PAYLOAD << position
            changed &= (1 << position) - 1


class Encoder:
    """Builds the program's words. Jumps count fetch blocks from its start until it is placed."""

    def __init__(self, config: EngineConfig) -> None:
        self.config = config
        self.words = array("I")
        self.block_words = FETCH_BURST * config.port_bytes // WORD_BYTES
        self._jumps: list[int] = []

    def commands(self, commands: Iterable[Command]) -> None:
        """The commands of one basic block."""
        states = [_UnitState(descriptors(self.config)[unit]) for unit in Unit]
        for command in commands:
            states[command.unit].write(command, self.words)

    def control(self, control: Control, payload: int = 0) -> None:
        self.words.append(control << PAYLOAD_BITS | payload)

    def jump(self, control: Control, block: int) -> None:
        self._jumps.append(len(self.words))
        self.control(control, block)

    def barrier(self) -> int:
        """Wait for everything, clear the counts and go on in a new block, which is returned."""
        block = len(self.words) // self.block_words + 1
        self.jump(Control.JUMP, block)
        self.words.extend([0] * (block * self.block_words - len(self.words)))
        return block

    def placed(self, first_block: int) -> array[int]:
        words = array("I", self.words)
        for place in self._jumps:
            words[place] += first_block
        return words
