"""What the units have in common, as it follows from their descriptions."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar

from amaranth.hdl import Cat, Mux
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from accel.engine.commands import (
    COUNTER_BITS,
    UNITS,
    Memory,
    Unit,
    capacity,
    descriptors,
    reader,
    write_slots,
)
from accel.engine.config import EngineConfig
from accel.hdl.buffer import write_signature
from accel.hdl.sequencer import word_layout


class UnitComponent(wiring.Component):
    """A unit's hardware. The engine joins these ports; a subclass adds those to its neighbours.

    Each memory that the unit reads is a port too, by its name in lower case, with the load unit's writes.

    Ports:
        words: Command words from the dispatcher.
        finished: Each unit's count of finished commands.
        working: High in the cycles that may be charged to the unit's activity.
        done: Pulses as a command finishes.
    """

    unit: ClassVar[Unit]

    def __init__(self, config: EngineConfig, own_ports: Mapping[str, wiring.Member]) -> None:
        self.config, self.descriptor = config, descriptors(config)[self.unit]
        memories = {
            memory.name.lower(): In(write_signature((capacity(config, memory) - 1).bit_length())).array(
                write_slots(config, memory)
            )
            for memory in UNITS[self.unit].reads
        }
        super().__init__(
            {
                "words": In(stream.Signature(word_layout(self.descriptor))),
                "finished": In(COUNTER_BITS).array(len(Unit)),
                "working": Out(1),
                "done": Out(1),
                **memories,
                **own_ports,
            }
        )

    def has_waited(self, command: Any) -> Any:
        """Whether all that a command's fields wait for has finished."""
        return Cat(
            (self._of_reader(command.memory) if other is None else self.finished[other])
            >= getattr(command, field)
            for field, other in UNITS[self.unit].waits.items()
        ).all()

    def _of_reader(self, memory: Any) -> Any:
        first, *others = dict.fromkeys(map(reader, Memory))
        count = self.finished[first]
        for unit in others:
            count = Mux(
                memory.matches(*(each for each in Memory if reader(each) is unit)), self.finished[unit], count
            )
        return count
