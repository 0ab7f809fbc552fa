"""A design as Verilog, with AXI's names on its ports."""

from __future__ import annotations

from typing import Any

from amaranth.back import verilog
from amaranth.hdl import ClockDomain, Module, Signal, Value
from amaranth.lib import wiring

from accel.dataflow.planning.plan import Plan
from accel.dataflow.ports import TOP, Ports
from accel.hdl.dataflow.design import Pipelines, Replacements
from accel.hdl.dataflow.state import CONTENT
from accel.hdl.export.readable import readable_modules
from accel.hdl.export.render import render


def convert(plan: Plan, replacements: Replacements | None = None) -> str:
    """In `tdata`, each element takes the bytes of its NumPy type, so that an array can be sent as it is."""
    m, ports = Module(), Ports.of(plan)
    m.domains.sync = domain = ClockDomain()
    m.submodules.pipelines = design = Pipelines(plan, replacements)
    pins: list[Signal] = []

    def pin(name: str, width: int = 1) -> Any:
        pins.append(Signal(width, name=name))
        return pins[-1]

    m.d.comb += [domain.clk.eq(pin("aclk")), domain.rst.eq(~pin("aresetn"))]
    for port in (*ports.inputs, *ports.outputs):
        beats, data = getattr(design, port.identifier), pin(f"{port.axi_name}_tdata", port.data_bits)
        valid, ready = pin(f"{port.axi_name}_tvalid"), pin(f"{port.axi_name}_tready")
        lanes = [
            (beats.payload[lane], data.word_select(lane, 8 * port.dtype.itemsize))
            for lane in range(port.lanes)
        ]
        if port.is_input:
            m.d.comb += [
                beats.valid.eq(valid),
                ready.eq(beats.ready),
                *(own.eq(outer) for own, outer in lanes),
            ]
        else:
            m.d.comb += [
                valid.eq(beats.valid),
                beats.ready.eq(ready),
                *(outer.eq(own) for own, outer in lanes),
            ]
            m.d.comb += pin(f"{port.axi_name}_tlast").eq(getattr(design, f"{port.identifier}_last"))
    for (name,), member, inner in design.control.signature.flatten(design.control):
        outer = pin(f"s_axi_{name}", len(Value.cast(inner)))
        m.d.comb += outer.eq(inner) if member.flow == wiring.Out else inner.eq(outer)
    m.d.comb += [pin("running").eq(design.running), pin("busy").eq(design.busy)]
    text = verilog.convert(m, name=TOP, ports=pins, emit_src=False)
    modules = readable_modules(text, {TOP: TOP, f"{TOP}.pipelines": f"{TOP}_top"}, {}, kept=[CONTENT])
    return "\n".join([render("dataflow_head.v", design=TOP), *modules.values()])
