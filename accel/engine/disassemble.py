"""Programs as text, and as commands with all their fields."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from accel.engine.commands import LARGEST_PAYLOAD, PAYLOAD_BITS, WORD_BYTES, Control, Unit, descriptors
from accel.engine.config import FETCH_BURST, EngineConfig
from accel.errors import InputError


@dataclass(frozen=True)
class Decoded:
    """A launched command, or a control word. `position` is that of its last word.

    `fields` is the unit's whole descriptor at that point, and `written` the names in this command's words.
    """

    position: int
    kind: Unit | Control
    fields: dict[str, int]
    written: tuple[str, ...] = ()


def decode(config: EngineConfig, words: Iterable[int]) -> Iterator[Decoded]:
    """The commands in the order of their words. The zeros that pad a block after a jump are passed over."""
    layouts = descriptors(config)
    registers = {
        layout.first_register + index: (unit, index * PAYLOAD_BITS)
        for unit, layout in layouts.items()
        for index in range(layout.words)
    }
    bits, touched = dict.fromkeys(Unit, 0), dict.fromkeys(Unit, 0)
    mask, controls = LARGEST_PAYLOAD, set(Control)
    for position, word in enumerate(map(int, words)):
        register, payload = word >> PAYLOAD_BITS, word & mask
        if register in controls:
            yield Decoded(position, Control(register), {"payload": payload})
        elif register in registers:
            unit, shift = registers[register]
            bits[unit] = bits[unit] & ~(mask << shift) | payload << shift
            touched[unit] |= mask << shift
            if shift == 0:
                fields = layouts[unit].fields.values()
                written = tuple(f.name for f in fields if touched[unit] & f.mask)
                yield Decoded(position, unit, layouts[unit].unpack(bits[unit]), written)
                touched[unit] = 0
        elif word:
            raise InputError(f"word {position} of the program, 0x{word:08X}, is not a command of this engine")


def disassemble(config: EngineConfig, words: Iterable[int], address: int = 0) -> Iterator[str]:
    """A line for each command: its address, its unit, its number there, and the fields that it changes."""
    counts = dict.fromkeys(Unit, 0)
    previous: dict[Unit, dict[str, int]] = {unit: {} for unit in Unit}
    for command in decode(config, words):
        kind, text = command.kind, ""
        if isinstance(kind, Unit):
            counts[kind] += 1
            fields = descriptors(config)[kind].fields
            changed = {
                name: command.fields[name]
                for name in command.written
                if previous[kind].get(name) != command.fields[name]
            }
            previous[kind] |= changed
            shown = {
                name: fields[name].names[value] if 0 <= value < len(fields[name].names) else value
                for name, value in changed.items()
            }
            text = f"#{counts[kind]:<6}" + " ".join(f"{name}={value}" for name, value in shown.items())
        elif kind in (Control.CHECK, Control.COUNT):
            text = str(command.fields["payload"])
        else:
            counts, previous = dict.fromkeys(Unit, 0), {unit: {} for unit in Unit}
            text = f"0x{command.fields['payload'] * FETCH_BURST * config.port_bytes:08x}"
        yield f"0x{address + WORD_BYTES * command.position:08x}  {kind.name.lower():<7}{text}".rstrip()
