"""Writes a board's LiteX system with models in place of its pins. `project.generate` runs this as a program.

The processor, its BIOS, LiteDRAM, LiteEth and the engine are the board's. LiteDRAM's model of a PHY has the
board's memory chip behind it, and Ethernet is GMII on the system's clock.
"""

from __future__ import annotations

import contextlib
from typing import Any

from litedram.phy.model import SDRAMPHYModel
from liteeth.phy.gmii import LiteEthPHYGMII
from litex.build.generic_platform import Pins, Subsignal
from litex.build.io import CRG
from litex.build.sim import SimPlatform
from litex.soc.integration.soc_core import SoCCore

from accel.hdl.boards.litex.core import WithEngine
from accel.hdl.boards.litex.system import Settings, board_system, core_settings, serve, write

TESTED_BYTES = 1024
"""The BIOS tests this much of the DRAM, where on a board it tests megabytes."""

STREAM = {"valid": 1, "ready": 1, "data": 8}
PADS = {
    "serial": {f"{end}_{name}": bits for end in ("source", "sink") for name, bits in STREAM.items()},
    "eth": {"rx_dv": 1, "rx_data": 8, "tx_en": 1, "tx_data": 8},
}


class Platform(SimPlatform):
    def build(self, system: Any, build_dir: str, build_name: str, **_: Any) -> Any:
        """Only the Verilog: LiteX's own harness needs more libraries, and root for its network."""
        self.finalize(fragment := system.get_fragment())
        verilog = self.get_verilog(fragment, name=build_name, regular_comb=False)
        with contextlib.chdir(build_dir):
            verilog.write(f"{build_name}.v")
        return verilog.ns


class System(WithEngine, SoCCore):
    def __init__(self, settings: Settings) -> None:
        board = board_system(settings)
        pads = [(x, 0, *(Subsignal(name, Pins(bits)) for name, bits in PADS[x].items())) for x in PADS]
        platform = Platform("simulation", [("sys_clk", 0, Pins(1)), *pads])
        self.crg = CRG(platform.request("sys_clk"))
        super().__init__(platform, board.sys_clk_freq, **core_settings(settings) | {"uart_name": "sim"})

        module, real = board.dram_module, board.sdram.controller.settings.phy
        self.sdrphy = SDRAMPHYModel(module, data_width=real.databits, clk_freq=board.sys_clk_freq)
        self.add_sdram("sdram", phy=self.sdrphy, module=module, size=board.bus.regions["main_ram"].size)
        self.ethphy = LiteEthPHYGMII(None, platform.request("eth"), model=True)
        self.add_etherbone(phy=self.ethphy, ip_address=settings["ip"], with_timing_constraints=False)
        for name in ("MEMTEST_DATA_SIZE", "MEMTEST_ADDR_SIZE"):
            self.add_constant(name, TESTED_BYTES)
        for name in ("BIOS_NO_DELAYS", "BIOS_NO_CRC", "BIOS_NO_BOOT"):
            self.add_config(name)


if __name__ == "__main__":
    serve(lambda settings, config: write(System(settings), config))
