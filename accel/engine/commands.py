"""The layout of commands, declared once for the hardware, the compiler and the disassembler.

A program is a stream of 32-bit words: a register number in the high byte and a 24-bit payload. Each of the
`UNITS` has a descriptor made of such registers. Writing its first one launches it, and the others keep
their values, so a command is only the words that differ from the unit's last.
"""

from __future__ import annotations

import dataclasses
import enum
import functools
import hashlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from accel.engine.config import FETCH_BURST, EngineConfig
from accel.engine.registers import Activity
from accel.ir.format import VALUE_BITS
from accel.ir.primitives import TABLE_SEGMENTS

WORD_BYTES = 4
PAYLOAD_BITS = 24
LARGEST_PAYLOAD = (1 << PAYLOAD_BITS) - 1
COUNTER_BITS = 18
"""The width of the counts of finished commands that units wait on. Every jump clears them."""

FETCH_AHEAD = 3 * FETCH_BURST
"""Port words that may be fetched beyond the command in hand."""

MATRIX_LEVELS = 7
LANE_LEVELS = 5
TRANSFER_LEVELS = 3
"""The loops in a command of each kind."""
LANE_DELAY = 19
"""Cycles from the issue of a vector until the lanes write its result."""
SUM_READ_DELAY = 4
"""And until they read its sums."""
PACKED_DELAY = 4
"""What an array with `packing` adds to both."""
LANE_SPACING = 7
"""The fewest cycles from one lane command to the next."""
PHASE_BITS = 2
"""Addresses in `B` and `X` end in a phase, so that windows can move by 2 or 4 elements."""

TABLE_WORDS = TABLE_SEGMENTS + 2
"""A table's points, rounded up to fill its two banks."""
FACTOR_BITS = 18
COEFFICIENT_BITS = 32
"""The widths of the lanes' operands `m` and `n`."""


class Unit(enum.IntEnum):
    LOAD = 0
    MATRIX = 1
    LANES = 2
    STORE = 3


class Control(enum.IntEnum):
    """Words that the dispatcher acts on itself. The last three first wait for every unit to finish."""

    CHECK = 0xF0
    """Fault unless the payload is this engine's fingerprint."""
    COUNT = 0xF1
    """Set the loop counter."""
    LOOP = 0xF2
    """Count the loop down, and jump to the payload's block unless that was the last turn."""
    JUMP = 0xF3
    END = 0xF4
    """Count the host's repeats down, and jump unless that was the last. A run starts at block 0."""


class Memory(enum.IntEnum):
    """The on-chip memories that loads fill."""

    A = 0
    B = 1
    X = 2
    Y = 3
    Z = 4
    MASK = 5
    TABLE = 6
    INDEX = 7


class Source(enum.IntEnum):
    """Where a lane takes an operand from. `FIXED` is the operand's constant, or zero if it has none."""

    FIXED = 0
    ARRAY = 1
    SUM0 = 2
    SUM1 = 3
    X = 4
    Y = 5
    Z = 6
    YZ = 7
    """32 bits: the low half from `Y` and the high half from `Z`."""


class Clamp(enum.IntEnum):
    OFF = 0
    QUIET = 1
    COUNTED = 2


LANE_STREAMS = {"x": Memory.X, "y": Memory.Y, "z": Memory.Z, "mask": Memory.MASK}
PHASED = (Memory.B, Memory.X)
NARROW = (Memory.TABLE, Memory.INDEX)
NARROW_SLOTS = 2
"""The narrow memories have two banks, so they are filled two elements a cycle."""


def capacity(config: EngineConfig, memory: Memory) -> int:
    if memory is Memory.TABLE:
        return config.tables * TABLE_WORDS
    return getattr(config, f"{memory.name.lower()}_words")


def write_slots(config: EngineConfig, memory: Memory) -> int:
    """The most elements that a load writes into a memory in a cycle."""
    return NARROW_SLOTS if memory in NARROW else config.port_elements


def lane_delay(config: EngineConfig) -> int:
    return LANE_DELAY + PACKED_DELAY * (config.packing - 1)


def plane_distance(config: EngineConfig, pitch: Any) -> Any:
    """From the even elements of a load that deals to its odd ones, which so fall in the other slots."""
    return (pitch + 1) * (config.port_elements // 2)


def address_bits(config: EngineConfig, memory: Memory) -> int:
    """The width of an address at which a memory is read."""
    return (capacity(config, memory) - 1).bit_length() + PHASE_BITS * (memory in PHASED)


@dataclass(frozen=True)
class Field:
    """Part of a descriptor. Address steps wrap at their width; other values must fit."""

    name: str
    bits: int
    doc: str
    signed: bool = False
    wraps: bool = False
    names: tuple[str, ...] = ()
    position: int = 0

    @property
    def mask(self) -> int:
        """Its bits within the whole descriptor."""
        return ((1 << self.bits) - 1) << self.position


class Pattern(NamedTuple):
    """Values for some of a descriptor's fields, packed. Bits outside `care` may hold anything."""

    bits: int = 0
    care: int = 0

    def __or__(self, other: Pattern) -> Pattern:
        return Pattern(self.bits | other.bits, self.care | other.care)


class Descriptor:
    """A unit's fields, packed into payloads. Fields that change together are neighbours."""

    def __init__(self, first_register: int, *groups: Iterable[Field]) -> None:
        self.first_register = first_register
        self.fields: dict[str, Field] = {}
        position = 0
        for group in groups:
            for field in group:
                # A field does not straddle two words, unless it is wider than one.
                if position % PAYLOAD_BITS + field.bits > PAYLOAD_BITS and field.bits <= PAYLOAD_BITS:
                    position += -position % PAYLOAD_BITS
                self.fields[field.name] = dataclasses.replace(field, position=position)
                position += field.bits
            position += -position % PAYLOAD_BITS
        self.words = position // PAYLOAD_BITS
        self._packing = {
            name: (field.position, (1 << field.bits) - 1, field.signed << (field.bits - 1), field.wraps)
            for name, field in self.fields.items()
        }

    def pack(self, values: Mapping[str, int]) -> Pattern:
        bits = care = 0
        for name, value in values.items():
            position, mask, bias, wraps = self._packing[name]
            if not wraps and not 0 <= value + bias <= mask:
                raise OverflowError(f"{value} does not fit the {mask.bit_length()} bits of {name}")
            bits |= (value & mask) << position
            care |= mask << position
        return Pattern(bits, care)

    def unpack(self, bits: int) -> dict[str, int]:
        values = {}
        for name, field in self.fields.items():
            value = (bits & field.mask) >> field.position
            values[name] = value - (value >> (field.bits - 1) << field.bits) if field.signed else value
        return values


Groups = list[Iterable[Field]]
"""A descriptor's fields, in groups that each start a word."""


def _flag(name: str, doc: str) -> Field:
    return Field(name, 1, doc)


def _choice(name: str, names: Iterable[str], doc: str) -> Field:
    names = tuple(name.lower() for name in names)
    return Field(name, (len(names) - 1).bit_length(), doc, names=names)


def _wait(name: str, unit: str) -> Field:
    return Field(name, COUNTER_BITS, f"Start once this many commands of {unit} have finished.")


def _counts(levels: int, bits: int) -> list[Field]:
    return [Field(f"count{level}", bits, f"Turns of loop {level}, less one.") for level in range(levels)]


def _steps(stream: str, levels: int, bits: int) -> list[Field]:
    doc = "Added to `{}` when loop {} advances."
    return [Field(f"{stream}_step{i}", bits, doc.format(stream, i), True, True) for i in range(levels)]


def _transfer(
    config: EngineConfig,
    words: int,
    launch: list[Field],
    of_rows: Iterable[Field] = (),
    rare: Iterable[Field] = (),
    deals: bool = False,
) -> Groups:
    chip, index = (words - 1).bit_length(), address_bits(config, Memory.INDEX) - 1
    step, counts = config.port_bytes.bit_length(), _counts(TRANSFER_LEVELS, min(chip, 10))
    if config.local_bytes:
        launch = [*launch, _flag("local", "`address` is in the local memory, not behind the port.")]
    return [
        launch,
        [
            Field("address", config.address_bits, "The first row's byte address, from the base.", wraps=True),
            Field("chip", chip + deals, "The first row's on-chip address."),
            _flag("wide", "Elements have 16 bits, not 8."),
            _flag("indexed", "Add the offset at `index` to each row's address."),
            Field("stride", step, "Bytes from one element of a row to the next."),
        ],
        [Field("length", chip, "Elements in a row, less one."), counts[0]],
        [Field("span", chip + step - 1, "Bytes from a row's first element to its last."), *of_rows],
        [*counts[1:], *rare],
        *zip(
            _steps("address", TRANSFER_LEVELS, config.address_bits),
            _steps("chip", TRANSFER_LEVELS, chip + deals),
        ),
        [
            Field("index", index, "The first row's entry in the index memory."),
            *_steps("index", TRANSFER_LEVELS, index),
        ],
    ]


def _load(config: EngineConfig) -> Groups:
    """With an even `pitch` a load *deals*, if the engine can: each row starts at an even element, `chip`
    counts halves, and odd elements go `plane_distance` beyond the even ones."""
    words = max(capacity(config, memory) for memory in Memory)
    launch = [
        _wait("after", "the unit that reads `memory`"),
        _choice("memory", Memory.__members__, "The memory to fill."),
        _flag("signed", "Extend the sign of 8-bit elements."),
    ]
    pitch = Field(
        "pitch", (words - 1).bit_length(), "On-chip distance of a row's elements: 1 modulo the slots."
    )
    of_rows = [pitch]
    if config.transfer_bits == 8:
        of_rows.append(Field("negative", 8, "The least byte that `signed` makes negative, usually 128."))
    rare = [_wait("after_store", "the store unit")]
    return _transfer(config, words, launch, of_rows, rare, config.deals)


def _store(config: EngineConfig) -> Groups:
    launch = [_wait("after", "the lanes"), _flag("mark", "This is the last store of a kernel.")]
    bits = (config.out_words - 1).bit_length()
    pitch = Field("pitch", bits, "On-chip distance of a row's elements: 1 modulo the lanes.")
    return _transfer(config, config.out_words, launch, [pitch] if config.stores_transpose else [])


def _matrix(config: EngineConfig) -> Groups:
    a, b = address_bits(config, Memory.A), address_bits(config, Memory.B)
    launch = [_wait("after", "the load unit"), Field("depth", 3, "How many inner loops are summed over.")]
    if config.b_stride > 1:
        launch.append(_flag("b_skips", "The columns take every second element of `B`."))
    return [
        launch,
        [
            Field("a", a, "The first address in `A`."),
            Field("b", b, "The first address in `B`, with its phase."),
        ],
        _counts(MATRIX_LEVELS, min(a, 12)),
        _steps("a", MATRIX_LEVELS, a),
        [*_steps("b", MATRIX_LEVELS, b), Field("b_phase", b - PHASE_BITS, "The distance between phases.")],
    ]


def _lanes(config: EngineConfig) -> Groups:
    sums = (config.sum_words // 2 // config.lanes - 1).bit_length()
    streams = {name: address_bits(config, memory) for name, memory in LANE_STREAMS.items()}
    streams["out"] = (config.out_words - 1).bit_length()
    of_units = [
        _choice(
            "unit",
            ("none", *(unit.name for unit in config.units)),
            "A user's unit. If a is `array`, a is its results; if not, it is fed `X`, and `d_fixed`.",
        ),
        _flag("feed_ends", "The last vector is a feed's last."),
    ]
    return [
        [
            _wait("after", "the load unit"),
            _flag("fence", "Start once the pipeline is empty."),
            _flag("to_sum0", "Write results to the first half of the sums."),
            _flag("to_sum1", "Write results to the second half of the sums."),
            _flag("to_out", "Write results to the output memory."),
        ],
        [
            Field("sum", sums, "The first row of the sums to write."),
            Field("sum0", sums, "The first row to read in the first half."),
            Field("sum1", sums, "The first row to read in the second half."),
            *(Field(name, bits, f"The first address in `{name.upper()}`.") for name, bits in streams.items()),
        ],
        [_wait("after_store", "the store unit")],
        [
            *(_choice(name, Source.__members__, f"The source of operand {name}.") for name in "abmcnd"),
            _choice("s", Source.__members__, "The source of the variable part of the shift."),
            *(_flag(f"{name}_same", f"Every lane reads one element of `{name.upper()}`.") for name in "xyz"),
            Field("shift", 6, "The constant part of the shift.", wraps=True),
            _flag("negate_s", "Subtract the variable part."),
            _flag("double_s", "Take the variable part twice, as roots need."),
            _flag("negate_m", "Multiply by -m."),
            _flag("round", "Round the shift, rather than floor it."),
            _flag("bit_length", "Replace a + b with the bit length of a."),
            _flag("arithmetic", "Apply `primitive` to the shifted value and d."),
            _choice(
                "primitive",
                (primitive.name for primitive in config.alu),
                "The arithmetic unit's function.",
            ),
            _flag("reduce", "d is the previous result, and only a group's last result is written."),
            Field("depth", 2, "How many inner loops make a group: a reduction, or a tile of the array."),
            _choice("clamp", Clamp.__members__, "Clamp to `low` and `high`, and count what changes."),
            _flag("masked", "Count only the lanes whose mask is set."),
            _flag("lookup", "Interpolate in the table."),
            Field("table_shift", 4, "Bits dropped from the table's result."),
            _flag("table_round", "Round as they are dropped."),
            Field("m_fixed", FACTOR_BITS, "The constant m.", signed=True),
            Field("table", address_bits(config, Memory.TABLE), "The table's address."),
            Field("n_fixed", COEFFICIENT_BITS, "The constant n.", signed=True),
            Field("c_fixed", 16, "The constant c.", signed=True),
            Field("low", 16, "The clamp's lower limit.", signed=True),
            Field("high", 16, "The clamp's upper limit.", signed=True),
            Field("d_fixed", VALUE_BITS, "The constant d.", signed=True, wraps=True),
        ],
        _counts(LANE_LEVELS, min(max(sums, streams["x"] - PHASE_BITS), 12)),
        *(_steps(name, LANE_LEVELS, bits) for name, bits in streams.items()),
        [Field("x_phase", streams["x"] - PHASE_BITS, "The distance between phases in `X`.")],
        *([of_units] if config.units else []),
    ]


@dataclass(frozen=True, kw_only=True)
class Description:
    """A unit, from which follow its words, its ports and waits in hardware, and those in the timing model.

    `waits` names, for each field that holds a count of finished commands, whose count that is. None stands
    for the `reader` of the command's `memory`.
    """

    first_register: int
    fields: Callable[[EngineConfig], Groups]
    reads: tuple[Memory, ...]
    waits: Mapping[str, Unit | None]
    activity: Activity


UNITS = {
    Unit.LOAD: Description(
        first_register=0x20,
        fields=_load,
        reads=(Memory.INDEX,),
        waits={"after": None, "after_store": Unit.STORE},
        activity=Activity.LOAD,
    ),
    Unit.MATRIX: Description(
        first_register=0x40,
        fields=_matrix,
        reads=(Memory.A, Memory.B),
        waits={"after": Unit.LOAD},
        activity=Activity.ARRAY,
    ),
    Unit.LANES: Description(
        first_register=0x80,
        fields=_lanes,
        reads=(*LANE_STREAMS.values(), Memory.TABLE),
        waits={"after": Unit.LOAD, "after_store": Unit.STORE},
        activity=Activity.LANES,
    ),
    Unit.STORE: Description(
        first_register=0x60,
        fields=_store,
        reads=(Memory.INDEX,),
        waits={"after": Unit.LANES},
        activity=Activity.STORE,
    ),
}
BY_ACTIVITY = sorted(UNITS, key=lambda unit: UNITS[unit].activity)
"""A cycle is charged to the first of these that works."""


def reader(memory: Memory) -> Unit:
    """The unit whose count a load's `after` holds. A load of offsets waits by `after_store` instead."""
    readers = [unit for unit in BY_ACTIVITY if memory in UNITS[unit].reads]
    return Unit.LANES if memory is Memory.INDEX else readers[0]


@functools.cache
def descriptors(config: EngineConfig) -> dict[Unit, Descriptor]:
    return {unit: Descriptor(each.first_register, *each.fields(config)) for unit, each in UNITS.items()}


@functools.cache
def fingerprint(config: EngineConfig) -> int:
    """24 bits that differ between engines that cannot run each other's programs."""
    layouts = [list(descriptor.fields.values()) for descriptor in descriptors(config).values()]
    shapes = [
        [(field.name, field.position, field.bits, field.names) for field in fields] for fields in layouts
    ]
    return int.from_bytes(hashlib.sha256(repr((config, shapes)).encode()).digest()[:3], "little")


def loop_steps(counts: Iterable[int], strides: Iterable[int]) -> list[int]:
    """What to add to an address as each loop advances and those inside it start over."""
    steps, travelled = [], 0
    for count, stride in zip(counts, strides, strict=True):
        steps.append(stride - travelled)
        travelled += (count - 1) * stride
    return steps
