"""What each operation costs."""

from __future__ import annotations

import dataclasses
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from accel.errors import InputError
from accel.settings import check_names, load_settings

MEMORIES = ("a", "b", "x", "y", "z", "mask", "table", "index", "sum", "out", "local", "window", "queue")
ITEM = re.compile(
    rf"multiply_add_\d+x\d+|add_\d+|lane_operation|port_fetch|constant_read|({'|'.join(MEMORIES)}|port)_(read|write)"
)
SUM_BITS = 32
ACCESS_BITS, BANK_BITS = 64, 8 * 8192
"""The sizes for which `add_pj` and `memory_pj` are given."""
LARGEST_PRICE = 1e12


@dataclass(frozen=True, kw_only=True)
class EnergyTable:
    """Prices in picojoules. The defaults are Horowitz's for 45 nm, raised by Kuon and Rose's FPGA factor."""

    source: str = "Horowitz 2014 (45 nm, 0.9 V); 14 times that on chip for an FPGA; an XC7Z020's static power"
    multiply_pj: float = 0.2
    """Of 8 x 8 bits. It grows with the product of the widths."""
    add_pj: float = 0.1
    """Of 32 bits. It grows with the width."""
    memory_pj: float = 10.0
    """For 64 bits of a bank of 8 KiB. It grows with the bits, and with the root of the bank's size."""
    on_chip_factor: float = 14.0
    """Multiplies the three above."""
    port_pj: float = 1300 / 8
    """For a byte to or from the memory behind the port."""
    static_watts: float = 0.113
    prices: Mapping[str, float] = dataclasses.field(default_factory=dict)
    """By an item's name, a price that replaces the one that follows from the above."""

    def __post_init__(self) -> None:
        numbers = dataclasses.asdict(self)
        if not isinstance(numbers.pop("source"), str):
            raise InputError("source must be text in quotes")
        if not isinstance(numbers.pop("prices"), Mapping):
            raise InputError("prices must be a table, such as [prices] with multiply_add_8x8 = 1.5")
        for name in self.prices:
            if not ITEM.fullmatch(name):
                raise InputError(f"there is no item '{name}' to price; a report's energy_items has the names")
        for name, value in {**numbers, **self.prices}.items():
            if type(value) not in (int, float) or not 0 <= value <= LARGEST_PRICE:
                raise InputError(f"{name} must be a number from 0 up, not {value!r}")

    def multiply(self, left_bits: int, right_bits: int) -> float:
        return self.on_chip_factor * self.multiply_pj * left_bits * right_bits / (8 * 8)

    def add(self, bits: int) -> float:
        return self.on_chip_factor * self.add_pj * bits / SUM_BITS

    def access(self, bits: int, bank_bits: int) -> float:
        return self.on_chip_factor * self.memory_pj * bits / ACCESS_BITS * math.sqrt(bank_bits / BANK_BITS)


PRESETS = {"fpga": EnergyTable()}


def load_energy_table(table: str | Path | Mapping[str, object] | EnergyTable | None = None) -> EnergyTable:
    """The default table, or that with the changes in a TOML file or a mapping."""
    if isinstance(table, EnergyTable):
        return table
    if isinstance(table, Mapping):
        check_names(table, EnergyTable)
        return _users(**table)
    return load_settings(table or "fpga", PRESETS, _users, "an energy table")


def _users(**settings: Any) -> EnergyTable:
    settings.setdefault("source", "your own table")
    return EnergyTable(**settings)
