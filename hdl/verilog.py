"""The engine as Verilog."""

from __future__ import annotations

from typing import Any

from accel.engine.config import EngineConfig
from accel.hdl.digests import generated_digest

TOP = "accel_engine"


def _wrapped(config: EngineConfig) -> tuple[Any, list[Any]]:
    """The engine in a module with flat ports, and those ports."""
    from amaranth.hdl import ClockDomain, Module, Signal, Value

    from accel.hdl.engine import Engine

    m = Module()
    m.domains.sync = domain = ClockDomain()
    m.submodules.engine = engine = Engine(config)
    clock, reset = Signal(name="aclk"), Signal(name="aresetn")
    m.d.comb += [domain.clk.eq(clock), domain.rst.eq(~reset)]
    ports = [clock, reset]
    for path, member, inner in engine.signature.flatten(engine):
        outer = Signal(len(Value.cast(inner)), name="_".join(path))
        m.d.comb += outer.eq(inner) if member.flow.name == "Out" else inner.eq(outer)
        ports.append(outer)
    return m, ports


def convert(config: EngineConfig) -> str:
    """One Verilog file with no paths in it. Ports have AXI's names, with `aclk` and `aresetn`."""
    from amaranth.back import verilog

    module, ports = _wrapped(config)
    return verilog.convert(module, name=TOP, ports=ports, emit_src=False)


def netlist(config: EngineConfig) -> str:
    """The RTLIL from which Yosys writes that Verilog. It names no file or line of the source either."""
    from amaranth.back import rtlil

    module, ports = _wrapped(config)
    return rtlil.convert(module, name=TOP, ports=ports, emit_src=False)


def design_hash(config: EngineConfig) -> str:
    """Identify an engine's hardware by the netlist that is generated for it.

    Any change to the logic changes the hash, be it made in a setting, in the source or at run time. Comments,
    line numbers and the place of the source do not. The first call for an engine takes a few seconds.

    Args:
        config: The engine, as `load_engine` gives it.

    Returns:
        16 hexadecimal digits.

    Example:
        >>> len(accel.design_hash(accel.load_engine("tiny")))
        16
    """
    return generated_digest(netlist, config)[:16]
