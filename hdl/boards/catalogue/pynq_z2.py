"""TUL's PYNQ-Z2, with a Zynq-7020 and 16 bits of DDR3."""

import dataclasses

from accel.engine.config import PRESETS
from accel.hdl.boards.catalogue import zynq7020

BOARD = dataclasses.replace(
    zynq7020.BOARD, name="pynq_z2", vivado="pynq_z2", engine=PRESETS["zynq7020"], memory_mhz=525
)
