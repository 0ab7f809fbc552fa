"""The core as others' tools take it: Verilog, a Platform Designer component, a C header and a manual page."""

from __future__ import annotations

import dataclasses
from typing import NamedTuple

from accel.engine.commands import fingerprint
from accel.engine.config import OUTSTANDING, EngineConfig
from accel.hdl.export.readable import check_prefix, readable_modules
from accel.hdl.export.render import PREFIX, Files, named, render
from accel.hdl.transfer.axi import full_signature, lite_signature
from accel.hdl.verilog import TOP, convert

UNITS_FOLDER = "rtl"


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


def header(config: EngineConfig, prefix: str = PREFIX) -> Files:
    settings = dataclasses.asdict(config)
    text = render("core/engine.h", settings=settings, fingerprint=fingerprint(config), **named(prefix))
    return {f"{prefix}_engine.h": text}


def _interfaces(config: EngineConfig) -> dict[str, str]:
    """The attributes from which Vivado learns what each port is."""
    roles = {
        "aclk": "signal:clock:1.0 aclk CLK",
        "aresetn": "signal:reset:1.0 aresetn RST",
        "interrupt": "signal:interrupt:1.0 interrupt INTERRUPT",
    }
    for bus, pins in bus_pins(config).items():
        roles |= {f"{bus}_{pin.role}": f"interface:aximm:1.0 {bus} {pin.role.upper()}" for pin in pins}
    parameters = {
        "aclk": "ASSOCIATED_BUSIF m_axi:s_axi, ASSOCIATED_RESET aresetn",
        "aresetn": "POLARITY ACTIVE_LOW",
        "interrupt": "SENSITIVITY LEVEL_HIGH",
        "s_axi_araddr": "PROTOCOL AXI4LITE",
        "m_axi_araddr": f"PROTOCOL AXI4, MAX_BURST_LENGTH {config.max_burst}, SUPPORTS_NARROW_BURST 0, "
        f"NUM_READ_OUTSTANDING {OUTSTANDING}, NUM_WRITE_OUTSTANDING {OUTSTANDING}",
    }
    attributes = {port: f'  (* X_INTERFACE_INFO = "xilinx.com:{role}" *)\n' for port, role in roles.items()}
    for port, text in parameters.items():
        attributes[port] += f'  (* X_INTERFACE_PARAMETER = "{text}" *)\n'
    return attributes


def verilog_files(config: EngineConfig, prefix: str = PREFIX) -> Files:
    """The whole core in one file, and again with a file for each unit and the modules named after it."""
    check_prefix(prefix)
    top = named(prefix)["top"]
    names = {TOP: top, f"{TOP}.engine": f"{prefix}_core"}
    modules = readable_modules(convert(config), names, _interfaces(config))
    units: dict[str, list[str]] = {}
    for name, text in modules.items():
        unit = "_".join(name.removeprefix(f"{prefix}_").split("_")[:2])
        units.setdefault(f"{UNITS_FOLDER}/{prefix}_{unit}.v", []).append(text)
    contents = {f"{top}.v": list(modules.values()), **dict(sorted(units.items()))}
    values = {"config": config, "fingerprint": fingerprint(config), **named(prefix)}
    return {name: render("core/engine.v", verilog="\n".join(x), **values) for name, x in contents.items()}


def core_files(config: EngineConfig, prefix: str = PREFIX) -> Files:
    top = named(prefix)["top"]
    return {
        **verilog_files(config, prefix),
        f"{top}_hw.tcl": render(
            "core/engine_hw.tcl", buses=bus_pins(config), outstanding=OUTSTANDING, **named(prefix)
        ),
        f"{top}.md": register_page(config),
        f"{top}.toml": config.to_toml(),
        **header(config, prefix),
    }
