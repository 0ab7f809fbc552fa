"""Terasic's DE2i-150, with the multipliers and memory that the accelerator of He, Luo and Cao took.

Open tools cannot map to its Cyclone IV, so logic is counted in ECP5 cells, with an allowance above that
design's 21,953 logic elements.
"""

from accel.engine.config import PRESETS
from accel.hdl.boards.board import Board

BOARD = Board(
    name="de2i150",
    engine=PRESETS["de2i150"],
    family="ecp5",
    luts=26_000,
    ffs=26_000,
    dsps=181,
    memory_bits=458_984,
)
