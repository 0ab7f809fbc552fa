"""Any Amaranth component as Verilog with one plain port for each number in its signature."""

from __future__ import annotations

from typing import Any, NamedTuple

from amaranth.back import verilog
from amaranth.hdl import Module, Shape, Signal, Value
from amaranth.lib import data, wiring

from accel.errors import InputError

TOP = "component"


class Flattened(NamedTuple):
    """`names` are the Verilog's ports, which include `clk` and `rst`.

    `ports` has the signature as plain data: a dictionary for an interface or a structure, a list for an
    array, and for a number its Verilog name after "s:" if it is signed or "u:" if not.
    """

    verilog: str
    names: list[str]
    ports: Any


def flattened(component: Any) -> Flattened:
    """A port's name joins its path with underscores, as in `i_payload_data_0`."""
    if not isinstance(getattr(component, "signature", None), wiring.Signature):
        raise InputError(f"a bench needs an Amaranth component, not a {type(component).__name__}")
    m = Module()
    m.submodules.component = component
    # A component with no register of its own would have no clock.
    beat = Signal(name="bench_beat")
    m.d.sync += beat.eq(~beat)
    outer = [beat]

    def described(value: Any, name: str, flow: wiring.Flow) -> Any:
        if isinstance(value, list):
            return [described(each, f"{name}_{place}", flow) for place, each in enumerate(value)]
        if isinstance(signature := getattr(value, "signature", None), wiring.Signature):
            members = signature.members.items()
            return {key: described(getattr(value, key), f"{name}_{key}", each.flow) for key, each in members}
        layout = value.shape()
        if isinstance(layout, data.ArrayLayout):
            return described([value[place] for place in range(layout.length)], name, flow)
        if isinstance(value, data.View):
            return {key: described(value[key], f"{name}_{key}", flow) for key, _ in data.Layout.cast(layout)}
        shape = Shape.cast(layout)
        if not shape.width:
            return {}
        port = Signal(shape, name=name.removeprefix("_"))
        m.d.comb += port.eq(value) if flow == wiring.Out else Value.cast(value).eq(port)
        outer.append(port)
        return f"{'s' if shape.signed else 'u'}:{port.name}"

    ports = described(component, "", wiring.Out)
    text = verilog.convert(m, name=TOP, ports=outer, emit_src=False)
    return Flattened(text, ["clk", "rst", *(port.name for port in outer[1:])], ports)
