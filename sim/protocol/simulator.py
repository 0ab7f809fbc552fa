"""The host's side of the protocol bench."""

from __future__ import annotations

import dataclasses
import json
from pathlib import Path
from typing import Literal

from accel.hdl import verilog
from accel.sim import verilator
from accel.sim.protocol.monitor import ANSWERED, DRIVEN
from accel.sim.simulator import Simulator, sources

BUS_ADDRESS = 0xA000_3000
"""Where the engine sees the memory: high, and aligned no more than it must be."""

CHANNELS = (*DRIVEN, *ANSWERED)

_RECEIVED = {
    "m_axi_r": ("data", "resp", "last", "id"),
    "m_axi_b": ("resp", "id"),
    "s_axi_ar": ("addr", "prot"),
    "s_axi_aw": ("addr", "prot"),
    "s_axi_w": ("data", "strb"),
}
PORTS = (
    *("aclk", "aresetn", "interrupt"),
    *(
        channel + name
        for channel, names in (DRIVEN | _RECEIVED).items()
        for name in (*names, "valid", "ready")
    ),
)


class ProtocolSimulator(Simulator):
    """The bare engine between cocotbext-axi's models. It stops at the first breach of AXI's rules."""

    top, server = verilog.TOP, "accel.sim.protocol.server"
    bus_address = BUS_ADDRESS

    def _executable(self) -> Path:
        return verilator.build(self.top, sources, (self.config, {}), PORTS, waves=bool(self._waves))

    def _settings(self) -> dict[str, str]:
        return {"ACCEL_ENGINE": json.dumps(dataclasses.asdict(self.config))}

    def stall(self, seed: int, *, wary: bool = False) -> None:
        """Stall all ten channels at random. With `wary`, no `ready` rises before its `valid` has."""
        self._ask("stall", seed, int(wary))

    def hold(self, channel: str, held: bool = True) -> None:
        """Stop a channel altogether, or let it run freely."""
        self._ask("hold", CHANNELS.index(channel), int(held))

    def refuse(self, access: Literal["read", "write"], addresses: range) -> None:
        """Answer accesses to these addresses of the memory, and no others, with an error."""
        self._ask("refuse", int(access == "write"), addresses.start, addresses.stop)

    def stalls(self, channel: str) -> int:
        """The cycles for which the engine's `valid` has waited on a channel."""
        return self._ask("stalls", CHANNELS.index(channel))
