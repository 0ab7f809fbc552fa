"""A board's memory chip, as its data sheet gives it."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Sdram:
    """A 16-bit SDR SDRAM with four banks. Times are in nanoseconds, under their data-sheet names.

    Boards are fitted with chips from several makers, so the defaults suit slow grades of 256 Mbit.
    """

    row_bits: int = 13
    column_bits: int = 9
    t_rcd: float = 21
    t_rp: float = 21
    t_ras: float = 45
    t_ras_max: float = 100_000
    t_rc: float = 66
    t_rfc: float = 70
    t_rrd: float = 15
    t_wr: float = 15
    t_ref: float = 64e6
    """Every row needs one refresh command in this time."""
    t_ac: float = 5.4
    t_oh: float = 2.5
    t_power_up: float = 200_000

    @property
    def word_bits(self) -> int:
        """The width of the address of a 32-bit word."""
        bank_bits = 2
        # Two columns make a word.
        return self.row_bits + bank_bits + self.column_bits - 1

    @property
    def size(self) -> int:
        return 4 << self.word_bits
