"""Radiona's ULX3S with an ECP5-85F."""

from accel.engine.config import PRESETS
from accel.hdl.boards.board import ECP5_BUDGETS, Board

BOARD = Board(
    name="ulx3s",
    platform="amaranth_boards.ulx3s:ULX3S_85F_Platform",
    loader="ulx3s",
    engine=PRESETS["ulx3s"],
    clock_mhz=87.5,
    **ECP5_BUDGETS["85F"],
)
