"""An Ultra96, whose Zynq UltraScale+ ZU3EG shares the processor's LPDDR4."""

from accel.hdl.boards.board import Board

BOARD = Board(
    name="ultra96",
    family="xcup",
    luts=70_560,
    ffs=141_120,
    dsps=360,
    block_rams=432,
    usable=1.0,
    memory_bytes=256 << 20,
    clock_mhz=100,
    memory_mhz=533,
    memory_width=64,
    memory_latency_ns=300,
    link="shared memory",
    link_megabytes=600,
    link_latency_us=5,
    host_megaops=2000,
    host_megasamples=100,
)
