"""Digilent's Arty A7-35, with DDR3 and 100 Mbit Ethernet. The budget leaves LiteX its share."""

from accel.hdl.boards.board import ETHERBONE_SYSTEM, LITEX_ENGINE, Board

BOARD = Board(
    name="arty",
    litex="digilent_arty",
    loader="arty_a7_35t",
    engine=LITEX_ENGINE.replace(lanes=2, port_bits=32),
    family="xc7",
    luts=10_900,
    ffs=35_000,
    dsps=86,
    block_rams=72,
    usable=0.9,
    clock_mhz=100,
    memory_mhz=400,
    memory_bytes=256 << 20,
    link_megabytes=11,
    **ETHERBONE_SYSTEM,
)
