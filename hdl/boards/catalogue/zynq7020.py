"""A Zynq-7020, whose engine shares the processor's DDR3."""

from accel.hdl.boards.board import Board

BOARD = Board(
    name="zynq7020",
    family="xc7",
    luts=53_200,
    ffs=106_400,
    dsps=220,
    block_rams=280,
    usable=0.85,
    max_burst=16,
    memory_bytes=256 << 20,
    clock_mhz=100,
    memory_mhz=533,
    memory_width=32,
    memory_latency_ns=300,
    link="shared memory",
    link_megabytes=300,
    link_latency_us=5,
    host_megaops=500,
    host_megasamples=50,
)
