"""LambdaConcept's ECPIX-5 with an ECP5-85F, DDR3 and gigabit Ethernet. The budget leaves LiteX its share."""

from accel.hdl.boards.board import ETHERBONE_SYSTEM, LITEX_ENGINE, Board

BOARD = Board(
    name="ecpix5",
    litex="lambdaconcept_ecpix5",
    loader="ecpix5",
    engine=LITEX_ENGINE,
    family="ecp5",
    luts=70_000,
    ffs=75_000,
    dsps=152,
    block_rams=175,
    usable=0.85,
    # At LiteX's own 75 MHz, the way from Etherbone across the system's bus can miss timing.
    clock_mhz=60,
    memory_mhz=120,
    memory_bytes=512 << 20,
    link_megabytes=20,
    **ETHERBONE_SYSTEM,
)
