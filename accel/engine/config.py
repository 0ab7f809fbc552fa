"""The engine's parameters, and the presets."""

from __future__ import annotations

import dataclasses
from dataclasses import InitVar, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from accel.engine.extensions import ALU, Addition, extension_of
from accel.engine.units import CustomUnit
from accel.errors import InputError
from accel.ir.primitives import Primitive
from accel.scripts import defined, script_and_name
from accel.settings import load_settings

if TYPE_CHECKING:
    from accel.ir.multiplier import Multiplier


def banks_for(side: int) -> int:
    """For one side of the array: a power of two, so that an address's low bits name its bank."""
    return 1 << (side - 1).bit_length()


@dataclass(frozen=True, kw_only=True)
class EngineConfig:
    """One engine. Buffer sizes count elements: 16 bits each, or `sum_bits` in the sums."""

    rows: int
    """The array's side that takes filters, or the left matrix's rows."""
    columns: int
    """The array's side that takes neighbouring pixels or samples."""
    lanes: int
    port_bits: int
    a_words: int
    b_words: int
    x_words: int
    y_words: int
    z_words: int
    out_words: int
    sum_words: int
    """Partial sums and the lanes' temporaries, in two halves that can be read at once."""
    wide_sum_words: int
    """How many of the sums have all 48 bits."""
    sum_bits: int = 48
    accumulator_bits: int = 40
    mask_words: int = 256
    index_words: int = 64
    tables: int = 1
    queue_words: int = 32
    max_burst: int = 32
    read_ahead: int = 32
    """No read is begun while this many words are due. It should cover the memory's latency; more only
    makes stores and fetches wait longer."""
    port_percent: int = 100
    """The share of cycles in which the memory can move a word. The compiler plans for it."""
    memory_bytes: int
    """The size of the memory behind the port, which simulation enforces."""
    extension: int = 0
    """The digest of what `with_primitives`, `with_multiplier` and `with_units` have added, or 0."""
    operand_bits: int = 16
    """The width of `A`, `B` and the array's operands. Products of wider values run on the lanes."""
    packing: int = 1
    """The multiply-adds that each of the array's multipliers does in a cycle: 1, or 2."""
    transfer_bits: int = 16
    """The narrowest elements of which a load or a store moves a whole port word a cycle: 16, or 8.
    With 8, stores can also transpose."""
    b_stride: int = 1
    """With 2, `B` has twice the banks, and can give the array every second element."""
    multiplier_bits: int = 18
    """The wider input of the FPGA's multiplier blocks, to which the lanes cut their factors."""
    local_bytes: int = 0
    """On-chip memory in which temporaries stay between kernels, if they fit."""
    additions: InitVar[tuple[Addition, ...]] = ()
    """The code of `extension`, kept if it has that digest. It is no field: fields are plain numbers."""

    def __post_init__(self, additions: tuple[Addition, ...]) -> None:
        if additions and extension_of(additions) == self.extension:
            object.__setattr__(self, "additions", additions)
        for field in dataclasses.fields(self):
            value, least = getattr(self, field.name), 0 if field.name in MAY_BE_ZERO else 1
            if type(value) is not int or value < least:
                raise InputError(f"{field.name} must be a positive whole number, not {value!r}")
        self._check_powers_of_two()
        self._check_sizes()
        if (own := self.multiplier) and (self.packing > 1 or self.operand_bits < own.bits):
            raise InputError(f"the multiplier '{own.name}' needs packing 1, and operand_bits from {own.bits}")

    def _check_powers_of_two(self) -> None:
        for name in ("rows", "columns"):
            if not 2 <= getattr(self, name) <= LONGEST_SIDE:
                raise InputError(f"{name} must be from 2 to {LONGEST_SIDE}, not {getattr(self, name)}")
        ranges = {
            "lanes": (2, min(self.columns, LONGEST_SIDE)),
            "packing": (1, 2),
            "b_stride": (1, 2),
            "transfer_bits": (8, 16),
            "port_bits": (32, self.transfer_bits * min(self.lanes, self.a_banks, 16)),
            "max_burst": (FETCH_BURST, min(AXI_LONGEST_BURST, AXI_PAGE_BYTES * 8 // self.port_bits)),
            "read_ahead": (8, 2048),
            "queue_words": (4, 256),
            "memory_bytes": (1 << 16, 1 << 30),
        }
        for name, (low, high) in ranges.items():
            value = getattr(self, name)
            if value & (value - 1) or not low <= value <= high:
                raise InputError(f"{name} must be a power of two from {low} to {high} here, not {value}")

    def _check_sizes(self) -> None:
        """Each is a multiple of its memory's banks, and holds at least what the smallest tiling needs."""
        tile = self.rows * self.columns
        sizes = {
            "rows": (self.packing, 2, LONGEST_SIDE),
            "columns": (self.lanes, 2, LONGEST_SIDE),
            "a_words": (self.a_banks, 8 * self.rows, 1 << 18),
            "b_words": (self.b_banks, 8 * self.columns, 1 << 18),
            "x_words": (self.lanes, 2 * tile, 1 << 16),
            "y_words": (self.lanes, 2 * tile, 1 << 16),
            "z_words": (self.lanes, 2 * tile, 1 << 16),
            "out_words": (self.lanes, 2 * tile, 1 << 16),
            "sum_words": (2 * self.lanes, 4 * tile, 1 << 18),
            "wide_sum_words": (2 * self.lanes, 4 * tile, self.sum_words),
            "mask_words": (self.lanes, 2 * self.columns, 1 << 16),
            "index_words": (2, 4 * self.lanes, 1 << 12),
            "sum_bits": (1, self.accumulator_bits, 48),
            "operand_bits": (1, LEAST_OPERAND_BITS, 16),
            "accumulator_bits": (1, 2 * self.operand_bits + ACCUMULATOR_GUARD_BITS, 48),
            "multiplier_bits": (1, 18, 27),
            "tables": (1, 1, 16),
            "local_bytes": (LOCAL_UNIT, 0, min(1 << 22, self.memory_bytes)),
            "port_percent": (1, 1, 100),
        }
        for name, (unit, low, high) in sizes.items():
            value = getattr(self, name)
            if value % unit or not low <= value <= high:
                multiple = f"a multiple of {unit} " if unit > 1 else ""
                raise InputError(f"{name} must be {multiple}from {low} to {high} here, not {value}")

    @property
    def multipliers(self) -> int:
        """The array's multiply-adds a cycle, by which utilisation is counted."""
        return self.rows * self.columns

    @property
    def a_banks(self) -> int:
        return banks_for(self.rows)

    @property
    def b_banks(self) -> int:
        return self.b_stride * banks_for(self.columns)

    @property
    def port_bytes(self) -> int:
        return self.port_bits // 8

    @property
    def port_elements(self) -> int:
        """The most elements that a transfer moves in a cycle."""
        return self.port_bits // self.transfer_bits

    @property
    def deals(self) -> bool:
        """Whether a load can deal a row's elements to two planes in turn, as windows with stride 2 need."""
        return self.port_elements > 2 and self.b_stride == 1

    @property
    def stores_transpose(self) -> bool:
        """Whether a store can read a row with a pitch, as every load can write one."""
        return self.transfer_bits == 8

    @property
    def address_bits(self) -> int:
        return (self.memory_bytes - 1).bit_length()

    @property
    def own_additions(self) -> tuple[Addition, ...]:
        """The user's primitives, multiplier and units, in that order."""
        return vars(self).get("additions", ())

    @property
    def own_primitives(self) -> tuple[Primitive, ...]:
        """Those that `with_primitives` has added."""
        return tuple(each for each in self.own_additions if isinstance(each, Primitive))

    @property
    def multiplier(self) -> Multiplier | None:
        """The one that `with_multiplier` has put in the array."""
        return next((x for x in self.own_additions if not isinstance(x, Primitive | CustomUnit)), None)

    @property
    def units(self) -> tuple[CustomUnit, ...]:
        """Those that `with_units` has added."""
        return tuple(each for each in self.own_additions if isinstance(each, CustomUnit))

    @property
    def alu(self) -> tuple[Primitive, ...]:
        """The primitives of the lanes' arithmetic unit, in the order in which commands select them."""
        self.require_additions()
        return ALU + self.own_primitives

    def require_additions(self) -> None:
        """Check that the code of the engine's own primitives, multiplier and units is at hand.

        Raises:
            InputError: If `extension` came from a file or a board, and the same additions have not followed.
        """
        if self.extension and not self.own_additions:
            raise InputError(
                f"the engine has additions of its own (extension {self.extension}); pass the same ones to "
                "`with_primitives`, `with_multiplier` or `with_units`, and give the result as `engine`"
            )

    def replace(self, **changes: Any) -> EngineConfig:
        """A copy of this engine with other settings.

        Args:
            **changes: New values by the settings' names, such as `rows=16`.

        Returns:
            The changed engine.

        Raises:
            InputError: If a value is out of range, or does not suit the others.
        """
        return dataclasses.replace(self, **changes)

    def with_primitives(self, *primitives: Primitive) -> EngineConfig:
        """This engine with your own primitives in its lanes, in place of any that were added before.

        Args:
            *primitives: Primitives that have an `amaranth` form. They belong to the result alone.

        Returns:
            The extended engine, whose fingerprint and design hash cover the primitives' logic.

        Raises:
            InputError: If a primitive has no `amaranth` form, or its name is taken.
        """
        return self._with(primitives, self.multiplier, self.units)

    def with_multiplier(self, multiplier: Multiplier) -> EngineConfig:
        """This engine with your own multiplier in each cell of its array, in place of the exact one.

        Args:
            multiplier: It runs the kernels that its `applied_to` has changed. The lanes run exact products.

        Returns:
            The changed engine. Its `operand_bits` are the multiplier's, or 9 if that is more, and its
            `packing` is 1, since Winograd's inner product holds only for exact products.

        Raises:
            InputError: If the multiplier's name is taken.
        """
        bits = max(multiplier.bits, LEAST_OPERAND_BITS)
        accumulator_bits = max(self.accumulator_bits, 2 * bits + ACCUMULATOR_GUARD_BITS)
        widths = {"accumulator_bits": accumulator_bits, "sum_bits": max(self.sum_bits, accumulator_bits)}
        return self._with(self.own_primitives, multiplier, self.units, packing=1, operand_bits=bits, **widths)

    def with_units(self, *units: CustomUnit) -> EngineConfig:
        """This engine with your own units, in place of any that were added before.

        Args:
            *units: The compiler gives each the kernels that it takes, where that is faster.

        Returns:
            The extended engine, whose fingerprint and design hash cover the units' logic.

        Raises:
            InputError: If a unit's name is taken, or its block has other ports than it should.
        """
        return self._with(self.own_primitives, self.multiplier, units)

    def _with(
        self,
        primitives: tuple[Primitive, ...],
        multiplier: Multiplier | None,
        units: tuple[CustomUnit, ...],
        **changes: int,
    ) -> EngineConfig:
        additions: tuple[Addition, ...] = (*primitives, *([multiplier] if multiplier else []), *units)
        return self.replace(extension=extension_of(additions), additions=additions, **changes)

    def to_toml(self) -> str:
        """Every setting as TOML.

        Returns:
            The text of an engine file, which `load_engine` and `--engine` read.
        """
        return "".join(f"{name} = {value}\n" for name, value in dataclasses.asdict(self).items())


MAY_BE_ZERO = ("extension", "local_bytes")
LONGEST_SIDE = 64
LEAST_OPERAND_BITS = 9
ACCUMULATOR_GUARD_BITS = 4
LOCAL_UNIT = 1024

AXI_PAGE_BYTES = 4096
AXI_LONGEST_BURST = 256
"""AXI4 allows no burst to cross a page, or to have more beats."""

FETCH_BURST = 8
"""Port words in one fetch of commands. Jumps land on multiples of it."""

OUTSTANDING = 8
"""Bursts that the engine has under way in each direction."""

MEMORY_LATENCY = 20
MEMORY_BURSTS = 8
"""The simulated memory answers after that many cycles, and overlaps this many bursts in all."""

PRESETS = {
    "tiny": EngineConfig(
        rows=4,
        columns=4,
        lanes=2,
        port_bits=32,
        a_words=512,
        b_words=768,
        x_words=256,
        y_words=128,
        z_words=128,
        out_words=256,
        sum_words=512,
        wide_sum_words=256,
        sum_bits=42,
        mask_words=128,
        index_words=32,
        queue_words=16,
        max_burst=16,
        memory_bytes=64 << 20,
    ),
    "de2i150": EngineConfig(
        rows=8,
        columns=16,
        lanes=4,
        port_bits=64,
        a_words=1840,
        b_words=5840,
        x_words=512,
        y_words=512,
        z_words=256,
        out_words=1024,
        sum_words=6400,
        wide_sum_words=1024,
        sum_bits=42,
        accumulator_bits=37,
        queue_words=16,
        memory_bytes=128 << 20,
    ),
    "ulx3s": EngineConfig(
        rows=8,
        columns=8,
        lanes=2,
        port_bits=32,
        a_words=16384,
        b_words=65536,
        x_words=2048,
        y_words=2048,
        z_words=2048,
        out_words=4096,
        sum_words=16384,
        wide_sum_words=16384,
        mask_words=2048,
        index_words=256,
        tables=3,
        port_percent=45,
        memory_bytes=32 << 20,
    ),
    "large": EngineConfig(
        rows=16,
        columns=16,
        lanes=8,
        port_bits=128,
        a_words=49152,
        b_words=65536,
        x_words=8192,
        y_words=4096,
        z_words=4096,
        out_words=12288,
        sum_words=32768,
        wide_sum_words=32768,
        mask_words=4096,
        index_words=256,
        tables=2,
        queue_words=64,
        memory_bytes=512 << 20,
    ),
}
PRESETS["icepi_zero"] = PRESETS["tiny"].replace(
    a_words=4096, b_words=4096, sum_words=2048, memory_bytes=32 << 20
)
PRESETS["edge"] = EngineConfig(
    rows=8,
    columns=16,
    lanes=8,
    port_bits=64,
    a_words=32768,
    b_words=65536,
    x_words=4096,
    y_words=4096,
    z_words=4096,
    out_words=8192,
    sum_words=4096,
    wide_sum_words=4096,
    accumulator_bits=24,
    mask_words=1024,
    memory_bytes=32 << 20,
    operand_bits=9,
    packing=2,
    transfer_bits=8,
    b_stride=2,
    local_bytes=64 << 10,
)
PRESETS["zynq7020"] = EngineConfig(
    rows=16,
    columns=16,
    lanes=8,
    port_bits=64,
    a_words=49152,
    b_words=65536,
    x_words=8192,
    y_words=8192,
    z_words=8192,
    out_words=8192,
    sum_words=16384,
    wide_sum_words=16384,
    mask_words=4096,
    index_words=256,
    tables=2,
    queue_words=64,
    max_burst=16,
    memory_bytes=256 << 20,
    packing=2,
    transfer_bits=8,
    b_stride=2,
    multiplier_bits=25,
)
DEFAULT_PRESET = "de2i150"


def load_engine(engine: str | Path | EngineConfig | None = None) -> EngineConfig:
    """An engine's configuration, from a preset, a file or a script.

    Args:
        engine: A preset's name (`tiny`, `de2i150`, `ulx3s`, `icepi_zero`, `large`, `edge` or `zynq7020`), a
            TOML file whose keys change the preset that its `base` names, or `script.py:name` for one that a
            script defines or returns. A configuration is returned as it is. The default is `de2i150`.

    Returns:
        The configuration. It is immutable: `replace` and the `with_` methods make others from it.

    Raises:
        InputError: If there is no such preset or file, or a setting is unknown or out of range.

    Example:
        >>> accel.load_engine("tiny").replace(rows=8).multipliers
        32
    """
    if isinstance(engine, EngineConfig):
        return engine
    if script := script_and_name(str(engine)):
        found = defined(*script, (EngineConfig,), "an engine")
        if not isinstance(found, EngineConfig):
            raise InputError(
                f"{script[0]}: '{script[1]}' is not an engine, but of type {type(found).__name__}"
            )
        return found
    return load_settings(engine or DEFAULT_PRESET, PRESETS, PRESETS[DEFAULT_PRESET].replace, "an engine")
