"""The stages that calculate, and the links that lead to them."""

from __future__ import annotations

from typing import Any

from amaranth.hdl import Cat, Module, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from accel.dataflow.circuits.circuit import Wire
from accel.dataflow.circuits.technology import Technology
from accel.dataflow.planning.links import Link
from accel.dataflow.planning.stages import Stage
from accel.hdl.dataflow.pipeline import Pipeline, shape_of
from accel.hdl.dataflow.streams import Gearbox, Queue, beats_of
from accel.hdl.dataflow.window import WindowBuffer


def stage_signature(stage: Stage) -> wiring.Signature:
    """Streams `input0`, `input1` and so on, and `output` with the fields `result0`, `result1` and so on.

    A stage in which values can saturate also has `saturated`: how many did in each cycle.
    """
    members = {
        f"input{number}": In(beats_of(shape_of(*link.bounds), link.lanes))
        for number, link in enumerate(stage.links)
    }
    fields = {
        f"result{number}": data.ArrayLayout(shape_of(each.low, each.high), stage.lanes)
        for number, each in enumerate(stage.node.streams)
    }
    members["output"] = Out(stream.Signature(data.StructLayout(fields)))
    if stage.circuit and stage.circuit.saturated:
        members["saturated"] = Out(stage.circuit.saturated.bits)
    return wiring.Signature(members)


def inputs_of(component: Any) -> list[Any]:
    return [getattr(component, name) for name in component.signature.members if name.startswith("input")]


def results_of(component: Any) -> list[Any]:
    payload = component.output.payload
    return [payload[name] for name, _ in payload.shape()]


class Calculator(wiring.Component):
    """A map, a reduction or a product, with the ports of `stage_signature`.

    It joins its inputs: a beat starts when all of them are valid. An input that does not change in the
    innermost loops is taken only with the last of those beats. Results follow after `stage.latency` cycles.
    """

    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        super().__init__(stage_signature(stage))

    def elaborate(self, platform: Any) -> Module:
        m, circuit, inputs = Module(), self._stage.circuit, inputs_of(self)
        assert circuit is not None
        pipeline = Pipeline(m, circuit, Cat(each.valid for each in inputs).all())
        for beats, link in zip(inputs, self._stage.links, strict=True):
            m.d.comb += beats.ready.eq(pipeline.fire & pipeline.loops.ends_group(link.hold))

        def element(wire: Wire) -> Value:
            link, lane = wire.detail
            return Value.cast(inputs[link].payload).word_select(lane, wire.bits)

        saturated = pipeline.finish(element, self.output, results_of(self))
        if circuit.saturated:
            m.d.comb += self.saturated.eq(saturated)
        return m


class Connection(wiring.Component):
    """From a stream at `input` to a stage at `output`: a queue, a gearbox and a window, as needed."""

    def __init__(self, link: Link, technology: Technology) -> None:
        self._link, self._technology = link, technology
        self._element = shape_of(link.stream.low, link.stream.high)
        given = beats_of(shape_of(*link.bounds), link.lanes)
        super().__init__({"input": In(beats_of(self._element, link.source_lanes)), "output": Out(given)})

    def elaborate(self, platform: Any) -> Module:
        m, link, parts = Module(), self._link, dict[str, Any]()
        if link.queue:
            parts["queue"] = Queue(
                self._element, link.queue_lanes, depth=link.queue, technology=self._technology
            )
        if link.geared_lanes != link.source_lanes:
            parts["gearbox"] = Gearbox(
                self._element, input_lanes=link.source_lanes, output_lanes=link.geared_lanes
            )
        if link.geared_lanes > link.source_lanes:
            parts = dict(reversed(parts.items()))
        if link.window:
            parts["window"] = WindowBuffer(link.window)
        for name, part in parts.items():
            m.submodules[name] = part
        ends = [port for part in parts.values() for port in (part.input, part.output)]
        ends = [wiring.flipped(self.input), *ends, wiring.flipped(self.output)]
        for source, sink in zip(ends[::2], ends[1::2], strict=True):
            wiring.connect(m, source, sink)
        return m
