"""What an FPGA family offers, and which of its cells a memory should be made of."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass

from accel.ram_cells import mapped

Resources = Counter[str]
"""`luts`, `ffs`, `dsps`, `block_rams` and `memory_bits`."""

MULTIPLIER_BITS = {"xc7": (25, 18), "xcup": (27, 18)}
USUAL_MULTIPLIER_BITS = (18, 18)


@dataclass(frozen=True)
class Technology:
    """A family of FPGAs. A memory takes block RAMs if that saves `block_ram_price` LUTs for each."""

    family: str
    block_ram_price: int = 150

    @property
    def is_xilinx(self) -> bool:
        return self.family.startswith("xc")

    @property
    def lut_inputs(self) -> int:
        return 4 if self.family == "ecp5" else 6

    @property
    def multiplier_bits(self) -> tuple[int, int]:
        """The widest signed operands of a multiplier block."""
        return MULTIPLIER_BITS.get(self.family, USUAL_MULTIPLIER_BITS)

    def choice_luts(self, options: int) -> float:
        """For one bit of a choice among so many."""
        return math.ceil((options - 1) / 3) if self.lut_inputs == 6 else math.ceil((options - 1) * 2 / 3)

    def ram(self, width: int, depth: int) -> Resources:
        """A memory with one port to write and one to read, through a register."""
        in_luts = self._cells(width, depth, "distributed") + Counter(ffs=width)
        return self._cheaper(in_luts, width, depth) + Counter(memory_bits=width * depth)

    def rom(self, width: int, depth: int, different_columns: int) -> Resources:
        leaves = math.ceil(depth / (1 << self.lut_inputs))
        # Xilinx's slices join four LUTs with multiplexers of their own.
        joining = self.choice_luts(math.ceil(leaves / 4) if self.is_xilinx else leaves)
        return self._cheaper(Counter(luts=math.ceil(different_columns * (leaves + joining))), width, depth)

    def _cheaper(self, in_luts: Resources, width: int, depth: int) -> Resources:
        in_blocks = self._cells(width, depth, "block")
        price = in_blocks["luts"] + in_blocks["block_rams"] * self.block_ram_price
        return in_blocks if price < in_luts["luts"] else in_luts

    def _cells(self, width: int, depth: int, style: str) -> Resources:
        cells = mapped(width, depth, self.family, style)
        choosing = width * self.choice_luts(cells.selected // width + 1)
        return Counter(luts=math.ceil(cells.luts + choosing), block_rams=cells.block_rams)
