"""A whole design: every stage, and what joins them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from amaranth.hdl import Cat, Const, Module, Shape, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from accel.dataflow.network import nodes
from accel.dataflow.planning.plan import Plan
from accel.dataflow.planning.stages import Stage
from accel.dataflow.ports import Ports, StreamPort
from accel.hdl.dataflow import registers
from accel.hdl.dataflow.indexed import IndexedMemory
from accel.hdl.dataflow.loops import Loops
from accel.hdl.dataflow.pipeline import shape_of
from accel.hdl.dataflow.stage import Calculator, Connection, inputs_of, results_of, stage_signature
from accel.hdl.dataflow.state import StateMemory
from accel.hdl.dataflow.streams import beats_of, fork, moves
from accel.hdl.transfer.axi import lite_signature

QUIET_MARGIN = 8

Replacements = Mapping[str, Callable[[wiring.Signature], wiring.Component]]
"""What makes a user's component, by the name of the stage that it replaces."""


def stage_component(plan: Plan, stage: Stage) -> wiring.Component:
    if isinstance(stage.node, nodes.Indexed):
        return IndexedMemory(stage, plan.technology)
    return Calculator(stage)


def _stream(port: StreamPort) -> stream.Signature:
    return beats_of(Shape(port.bits, port.is_signed), port.lanes)


class Pipelines(wiring.Component):
    """A design, with a stream for each of `Ports.inputs` and `Ports.outputs` under its `identifier`.

    Each output also has `IDENTIFIER_last`, which marks a run's last beat. `control` is the AXI4-Lite port.
    `running` is 1 during a run that no other may overlap, and `busy` until all beats have settled.
    """

    def __init__(self, plan: Plan, replacements: Replacements | None = None) -> None:
        self._plan, self._replacements, self._ports = plan, replacements or {}, Ports.of(plan)
        members = {port.identifier: In(_stream(port)) for port in self._ports.inputs}
        for port in self._ports.outputs:
            members |= {port.identifier: Out(_stream(port)), f"{port.identifier}_last": Out(1)}
        control = In(lite_signature(self._ports.address_bits))
        super().__init__({**members, "control": control, "running": Out(1), "busy": Out(1)})

    def elaborate(self, platform: Any) -> Module:
        return _Assembly(self, self._plan, self._ports, self._replacements).m


class _Assembly:
    def __init__(self, top: Pipelines, plan: Plan, ports: Ports, replacements: Replacements) -> None:
        self.m, self._top, self._plan, self._replacements = Module(), top, plan, replacements
        self._outside = {port.stage: port.identifier for port in (*ports.inputs, *ports.outputs)}
        self._given: dict[nodes.Node, tuple[Any, list[Any]]] = {}
        self._readers: dict[nodes.Node, list[Any]] = {stage.node: [] for stage in plan.stages}
        self._states: dict[nodes.Node, StateMemory] = {}
        self._finished: list[Any] = []
        self._movements: list[Any] = []
        self._saturated: Value = Const(0)
        for stage in plan.stages:
            self._add(stage, self._connect(stage))
        for stage in (each for each in plan.stages if each.node in self._given):
            source, readers = self._given[stage.node][0], self._readers[stage.node]
            if readers or plan.runs_overlap:
                fork(self.m, source, readers)
            else:
                self._counted(source, len(stage.giving_beats()))
        saturations = Signal(32)
        self.m.d.sync += saturations.eq(saturations + self._saturated)
        states = {own: self._states[own.stage.node] for own in ports.states}
        is_accessed = registers.serve(self.m, top.control, states, top.running, top.busy, saturations)
        if not plan.runs_overlap:
            if ports.inputs[0].stage is None:
                self._counted(getattr(top, ports.inputs[0].identifier), 1)
            self._start_runs([getattr(top, port.identifier) for port in ports.inputs], is_accessed)
        self._watch()

    def _connect(self, stage: Stage) -> list[Any]:
        """The streams that the stage takes."""
        taken = []
        for number, link in enumerate(stage.links):
            connection = self.m.submodules[f"{stage.name}_link{number}"] = Connection(
                link, self._plan.technology
            )
            source = link.stream.node
            self.m.d.comb += connection.input.payload.eq(
                self._given[source][1][source.streams.index(link.stream)]
            )
            self._readers[source].append(connection.input)
            self._movements += [moves(connection.input), moves(connection.output)]
            taken.append(connection.output)
        return taken

    def _add(self, stage: Stage, taken: list[Any]) -> None:
        node = stage.node
        if isinstance(node, nodes.Input | nodes.Tick):
            self._add_source(stage)
        elif isinstance(node, nodes.Output):
            outside = getattr(self._top, self._outside[stage])
            last = self._pass(taken[0], outside, stage)
            self.m.d.comb += getattr(self._top, f"{self._outside[stage]}_last").eq(last)
        elif isinstance(node, nodes.Update):
            self._pass(taken[0], self._states[node.state].update, stage)
        elif isinstance(node, nodes.State):
            memory = self.m.submodules[stage.name] = self._states[node] = StateMemory(
                stage, self._plan.technology
            )
            self.m.d.comb += memory.running.eq(self._top.running)
            self._finished.append(memory.has_given & ~memory.output.valid)
            self._given[node] = memory.output, results_of(memory)
        else:
            self._add_component(stage, taken)

    def _add_source(self, stage: Stage) -> None:
        (given,) = stage.node.streams
        inside = beats_of(shape_of(given.low, given.high), stage.lanes).create(path=(stage.name,))
        if stage in self._outside:
            outside = getattr(self._top, self._outside[stage])
        else:
            outside = inside.signature.create(path=("tick",))
            self.m.d.comb += outside.valid.eq(1)
        self._pass(outside, inside, stage)
        self._given[stage.node] = inside, [inside.payload]

    def _add_component(self, stage: Stage, taken: list[Any]) -> None:
        make = self._replacements.get(stage.name)
        component: Any = make(stage_signature(stage)) if make else stage_component(self._plan, stage)
        self.m.submodules[stage.name] = component
        for source, sink in zip(taken, inputs_of(component), strict=True):
            wiring.connect(self.m, source, sink)
        self._given[stage.node] = component.output, results_of(component)
        if stage.circuit and stage.circuit.saturated:
            # Each stage adds to what the last one found a cycle ago, so there is no wide adder.
            count = self._saturated + component.saturated
            self._saturated = Signal(min(len(count), self._most_saturations().bit_length()), name="saturated")
            self.m.d.sync += self._saturated.eq(count)

    def _most_saturations(self) -> int:
        circuits = [stage.circuit for stage in self._plan.stages if stage.circuit]
        return sum(circuit.saturated.high for circuit in circuits if circuit.saturated)

    def _pass(self, source: Any, sink: Any, stage: Stage) -> Value:
        """Let a run's beats through, if a run may go on. Returns whether the beat is its last."""
        places = next(iter(stage.places.values()), None)
        lanes = range(stage.lanes) if places is None else places[..., 1].ravel().tolist()
        self.m.d.comb += [sink.payload[lane].eq(source.payload[own]) for lane, own in enumerate(lanes)]
        is_open, is_last = self._counted(source, stage.beats, sink.ready)
        self.m.d.comb += sink.valid.eq(source.valid & is_open)
        return is_last

    def _counted(self, source: Any, beats: int, ready: Any = 1) -> tuple[Any, Value]:
        is_last, is_open = Loops(self.m, [beats], moves(source)).is_last, Const(1)
        if not self._plan.runs_overlap:
            has_passed = Signal(name="has_passed")
            self.m.d.sync += has_passed.eq(self._top.running & (has_passed | (moves(source) & is_last)))
            self._finished.append(has_passed)
            is_open = self._top.running & ~has_passed
        self.m.d.comb += source.ready.eq(ready & is_open)
        return is_open, is_last

    def _start_runs(self, inputs: list[Any], is_accessed: Any) -> None:
        """A run starts when an input is offered, and ends when every port and state has had its beats."""
        running = self._top.running
        with self.m.If(running):
            self.m.d.sync += running.eq(~Cat(self._finished).all())
        with self.m.Else():
            self.m.d.sync += running.eq(Cat(each.valid for each in inputs).any() & ~is_accessed)

    def _watch(self) -> None:
        """No beat stays hidden in a pipeline, or in one that is held over, for longer than `patience`."""
        stages = self._plan.stages
        hidden = (link.latency + link.hold + stage.latency for stage in stages for link in stage.links)
        patience = max(hidden, default=0) + len(stages) + QUIET_MARGIN
        moved, left = Signal(len(self._movements)), Signal(range(patience + 1))
        self.m.d.sync += moved.eq(Cat(self._movements))
        with self.m.If(moved.any()):
            self.m.d.sync += left.eq(patience)
        with self.m.Elif(left != 0):
            self.m.d.sync += left.eq(left - 1)
        self.m.d.comb += self._top.busy.eq(moved.any() | (left != 0) | self._top.running)
