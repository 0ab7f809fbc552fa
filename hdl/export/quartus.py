"""The Quartus project for Terasic's DE2i-150: the core between PCIe and the board's SDRAM."""

from __future__ import annotations

from accel.engine.config import EngineConfig
from accel.errors import InputError
from accel.hdl.export.core import core_files
from accel.hdl.export.render import Files, render_folder

BOARD = "de2i150"
PROJECT = "accel_de2i150"
SLOWEST_MHZ, FASTEST_MHZ = 25, 100
SDRAM_BYTES = 128 << 20

PINS = {
    "CLOCK_50": "AJ16",
    "PCIE_PERST_N": "A4",
    "PCIE_REFCLK_P": "V15",
    "PCIE_RX_P": "AC2",
    "PCIE_TX_P": "AB4",
    "DRAM_CLK": "AE6",
    "DRAM_CKE": "AD6",
    "DRAM_CS_N": "AG5",
    "DRAM_RAS_N": "AK4",
    "DRAM_CAS_N": "AJ4",
    "DRAM_WE_N": "AK3",
    "DRAM_BA": "AH5 AG6",
    "DRAM_DQM": "AF10 AB14 AH15 AH10",
    "DRAM_ADDR": "AG7 AJ7 AG8 AH8 AE16 AF16 AE14 AE15 AE13 AE12 AH6 AE11 AE10",
    "DRAM_DQ": "AD10 AD9 AE9 AE8 AE7 AF7 AF6 AF9 AB13 AF13 AF12 AG9 AA13 AB11 AA12 AA15 "
    "AH11 AG11 AH12 AG12 AH13 AG13 AG14 AH14 AH9 AK8 AG10 AK7 AH7 AK6 AJ6 AK5",
}
"""Each bus from its bit 0 up."""


def project_files(config: EngineConfig, clock_mhz: float) -> Files:
    if config.memory_bytes > SDRAM_BYTES:
        raise InputError(
            f"the engine's memory_bytes is {config.memory_bytes}, but the SDRAM has {SDRAM_BYTES}"
        )
    if not SLOWEST_MHZ <= clock_mhz <= FASTEST_MHZ or clock_mhz % 1:
        raise InputError(f"the clock must be a whole {SLOWEST_MHZ} to {FASTEST_MHZ} MHz, not {clock_mhz:g}")
    pins = {name: places.split() for name, places in PINS.items()}
    return render_folder("quartus", project=PROJECT, pins=pins, clock_mhz=int(clock_mhz)) | core_files(config)
