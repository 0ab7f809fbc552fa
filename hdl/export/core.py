"""The core as others' tools take it: Verilog, a Platform Designer component, a C header and a manual page."""

from __future__ import annotations

import dataclasses
from typing import NamedTuple

from accel.engine.commands import fingerprint
from accel.engine.config import OUTSTANDING, EngineConfig
from accel.hdl.export.render import Files, render
from accel.hdl.transfer.axi import full_signature, lite_signature
from accel.hdl.verilog import TOP, convert


class Pin(NamedTuple):
    """One of the core's AXI ports. `role` is its name in the specification."""

    role: str
    width: int
    is_output: bool


def bus_pins(config: EngineConfig) -> dict[str, list[Pin]]:
    signatures = {"m_axi": full_signature(config.port_bits), "s_axi": lite_signature().flip()}
    return {
        bus: [
            Pin(role, member.shape, member.flow.name == "Out") for role, member in signature.members.items()
        ]
        for bus, signature in signatures.items()
    }


def register_page(config: EngineConfig | None = None) -> str:
    """With a configuration, the page also gives what its constant registers hold."""
    values = dataclasses.asdict(config) | {"fingerprint": f"0x{fingerprint(config):06X}"} if config else {}
    return render("core/registers.md", values=values)


def header(config: EngineConfig) -> Files:
    text = render("core/engine.h", settings=dataclasses.asdict(config), fingerprint=fingerprint(config))
    return {f"{TOP}.h": text}


def core_files(config: EngineConfig) -> Files:
    return {
        f"{TOP}.v": render("core/engine.v", config=config, verilog=convert(config)),
        f"{TOP}_hw.tcl": render("core/engine_hw.tcl", buses=bus_pins(config), outstanding=OUTSTANDING),
        f"{TOP}.md": register_page(config),
        f"{TOP}.toml": config.to_toml(),
        **header(config),
    }
