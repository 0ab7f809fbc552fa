"""The Icepi Zero, with an ECP5-25F."""

from accel.engine.config import PRESETS
from accel.hdl.boards.board import ECP5_BUDGETS, Board

BOARD = Board(
    name="icepi_zero",
    platform="amaranth_boards.icepi_zero:IcepiZero1_3Platform",
    # Older openFPGALoaders lack `icepi-zero`, whose entry is the same.
    loader="ulx3s",
    engine=PRESETS["icepi_zero"],
    clock_mhz=75,
    **ECP5_BUDGETS["25F"],
)
