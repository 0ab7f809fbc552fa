"""AMD's Kria KV260, with a Zynq UltraScale+. Its UltraRAM is not counted."""

from accel.engine.config import PRESETS
from accel.hdl.boards.board import Board

BOARD = Board(
    name="kv260",
    vivado="kv260",
    engine=PRESETS["zynq7020"],
    family="xcup",
    luts=117_120,
    ffs=234_240,
    dsps=1248,
    block_rams=288,
    usable=0.85,
    port_bits=128,
    memory_bytes=512 << 20,
    clock_mhz=200,
    memory_mhz=1200,
    memory_width=128,
    memory_latency_ns=250,
    link="shared memory",
    link_megabytes=300,
    link_latency_us=5,
    host_megaops=2000,
    host_megasamples=150,
)
