"""The Vivado project for a Zynq board: the core between the processor and a port to its DDR."""

from __future__ import annotations

from dataclasses import dataclass

from accel.engine.config import EngineConfig
from accel.errors import InputError
from accel.hdl.export.core import core_files
from accel.hdl.export.render import Files, render_folder

SLOWEST_MHZ, FASTEST_MHZ = 25, 250


@dataclass(frozen=True, kw_only=True)
class Processor:
    """A family's processing system, under the names that Vivado and Linux have for its parts.

    `settings` turn on one port each way, a clock and an interrupt, and `{mhz}` in them is the clock's rate.
    """

    ip: str
    automation: str
    settings: dict[str, str]
    clock: str
    reset: str
    port_clocks: tuple[str, str]
    register_port: str
    memory_port: str
    memory_segment: str
    register_address: int
    interrupt: str
    interrupt_controller: str
    interrupt_number: int
    """As a device tree counts shared interrupts: 32 less than the manual."""
    address_cells: int


ZYNQ_7000 = Processor(
    ip="processing_system7",
    automation='make_external "FIXED_IO, DDR" apply_board_preset 1 Master Disable Slave Disable',
    settings={
        "PCW_USE_M_AXI_GP0": "1",
        "PCW_USE_S_AXI_HP0": "1",
        "PCW_S_AXI_HP0_DATA_WIDTH": "64",
        "PCW_USE_FABRIC_INTERRUPT": "1",
        "PCW_IRQ_F2P_INTR": "1",
        "PCW_FPGA0_PERIPHERAL_FREQMHZ": "{mhz}",
    },
    clock="FCLK_CLK0",
    reset="FCLK_RESET0_N",
    port_clocks=("M_AXI_GP0_ACLK", "S_AXI_HP0_ACLK"),
    register_port="M_AXI_GP0",
    memory_port="S_AXI_HP0",
    memory_segment="S_AXI_HP0/HP0_DDR_LOWOCM",
    register_address=0x4000_0000,
    interrupt="IRQ_F2P",
    interrupt_controller="intc",
    interrupt_number=29,
    address_cells=1,
)
ULTRASCALE = Processor(
    ip="zynq_ultra_ps_e",
    automation="apply_board_preset 1",
    # Both ports keep the 128 bits that they have after a reset, so that nothing must set them at run time.
    settings={
        "PSU__USE__M_AXI_GP0": "1",
        "PSU__USE__M_AXI_GP1": "0",
        "PSU__USE__M_AXI_GP2": "0",
        "PSU__MAXIGP0__DATA_WIDTH": "128",
        "PSU__USE__S_AXI_GP2": "1",
        "PSU__SAXIGP2__DATA_WIDTH": "128",
        "PSU__USE__IRQ0": "1",
        "PSU__CRL_APB__PL0_REF_CTRL__FREQMHZ": "{mhz}",
    },
    clock="pl_clk0",
    reset="pl_resetn0",
    port_clocks=("maxihpm0_fpd_aclk", "saxihp0_fpd_aclk"),
    register_port="M_AXI_HPM0_FPD",
    memory_port="S_AXI_HP0_FPD",
    memory_segment="SAXIGP2/HP0_DDR_LOW",
    register_address=0xA000_0000,
    interrupt="pl_ps_irq0",
    interrupt_controller="gic",
    interrupt_number=89,
    address_cells=2,
)


@dataclass(frozen=True)
class Kit:
    """`board_part` names Vivado's files for the board. The engine reaches `ddr_bytes` from address 0."""

    processor: Processor
    part: str
    board_part: str
    ddr_bytes: int


KITS = {
    "pynq_z2": Kit(ZYNQ_7000, "xc7z020clg400-1", "tul.com.tw:pynq-z2:part0", 512 << 20),
    "kv260": Kit(ULTRASCALE, "xck26-sfvc784-2LV-c", "xilinx.com:kv260_som:part0", 2 << 30),
}


def project_files(kit_name: str, config: EngineConfig, clock_mhz: float) -> Files:
    if kit_name not in KITS:
        raise InputError(f"vivado must be one of {', '.join(KITS)}, not '{kit_name}'")
    if not SLOWEST_MHZ <= clock_mhz <= FASTEST_MHZ:
        raise InputError(f"the clock must be {SLOWEST_MHZ} to {FASTEST_MHZ} MHz, not {clock_mhz:g}")
    kit = KITS[kit_name]
    return render_folder("vivado", kit=kit, ps=kit.processor, mhz=f"{clock_mhz:g}") | core_files(config)
