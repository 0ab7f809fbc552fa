"""Checking a user's component against the stage that it is to replace."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from amaranth.hdl import ClockDomain, Module, Value
from amaranth.lib import wiring
from amaranth.sim import Simulator

from accel.dataflow.network.nodes import Calculation
from accel.dataflow.planning.plan import Plan
from accel.dataflow.planning.stages import Stage
from accel.errors import InputError
from accel.hdl.dataflow.design import stage_component
from accel.hdl.dataflow.stage import inputs_of, stage_signature
from accel.ir.placement import ceil_div, round_up

RUNS, FEWEST_BEATS, MOST_BEATS = 2, 256, 4096
"""A check goes on for two runs, within these limits, but at least until one result is due."""
STALLS = 0.3
PATIENCE = 1000
"""Cycles in which no beat moves, after which a component has given all that it will."""


def check_replacement(plan: Plan, stage: Stage, make: Callable[[wiring.Signature], wiring.Component]) -> None:
    """Both get the same seeded beats, with stalls at every port, and must give the same results."""
    signature = stage_signature(stage)
    theirs = make(signature)
    if not isinstance(theirs, wiring.Component) or theirs.signature.members != signature.members:
        raise InputError(f"the component for {stage.name} must have the signature {signature!r}")
    beats = min(max(RUNS * stage.beats, FEWEST_BEATS), MOST_BEATS)
    beats = max(beats, int(stage.giving_beats()[0]) + 1)
    beats = round_up(beats, stage.beats) if beats > stage.beats else beats
    stimulus = _stimulus(stage, beats)
    (expected, saturated), (found, counted) = (
        _play(each, stimulus) for each in (stage_component(plan, stage), theirs)
    )
    for number, (wanted, given) in enumerate(zip(expected, found)):
        if wanted != given:
            raise InputError(
                f"beat {number} of the component for {stage.name} is {given}, and should be {wanted}"
            )
    if len(found) != len(expected):
        raise InputError(
            f"the component for {stage.name} gives {len(found)} beats, and should give {len(expected)}"
        )
    if counted != saturated:
        raise InputError(
            f"the component for {stage.name} counts {counted} saturations, and should count {saturated}"
        )


def _stimulus(stage: Stage, beats: int) -> list[list[list[int]]]:
    """Values of every size, since large ones alone would only saturate."""
    random, stimulus = np.random.default_rng(0), []
    for link in stage.links:
        count = ceil_div(beats, link.hold)
        if not isinstance(stage.node, Calculation):
            count = link.stream.size * max(beats // stage.beats, 1)
        low, high = link.bounds
        values = random.integers(low, high, (count, link.lanes), endpoint=True)
        scales = random.integers(0, link.stream.bits, (count, 1)) * random.integers(0, 2, (count, 1))
        stimulus.append(np.clip(values >> scales, low, high).tolist())
    return stimulus


def _play(component: Any, stimulus: list[list[list[int]]]) -> tuple[list[dict[str, list[int]]], int]:
    """The beats that a component gives, and the saturations that it counts."""
    random, saturated = np.random.default_rng(1), 0
    given: list[dict[str, list[int]]] = []
    inputs, output = inputs_of(component), component.output
    watched = [output.valid & output.ready, Value.cast(output.payload), getattr(component, "saturated", 0)]

    async def bench(context: Any) -> None:
        nonlocal saturated
        places, quiet, is_free = [0] * len(inputs), 0, [True] * len(inputs)
        while quiet < PATIENCE and len(given) <= sum(map(len, stimulus)):
            for beats, own, place, may_change in zip(inputs, stimulus, places, is_free, strict=True):
                if may_change:
                    context.set(beats.valid, place < len(own) and random.random() > STALLS)
                    context.set(beats.payload, own[min(place, len(own) - 1)])
            context.set(output.ready, random.random() > STALLS)
            handshakes = [signal for beats in inputs for signal in (beats.valid, beats.ready)]
            _, _, is_given, payload, count, *flags = await context.tick().sample(*watched, *handshakes)
            moved = [valid and ready for valid, ready in zip(flags[::2], flags[1::2], strict=True)]
            is_free = [not valid or ready for valid, ready in zip(flags[::2], flags[1::2], strict=True)]
            places = [place + step for place, step in zip(places, moved, strict=True)]
            saturated, quiet = saturated + count, 0 if is_given or any(moved) else quiet + 1
            if is_given:
                fields = output.payload.shape().from_bits(payload)
                given.append({name: list(fields[name]) for name, _ in output.payload.shape()})

    m = Module()
    m.domains.sync = ClockDomain()
    m.submodules.component = component
    simulator = Simulator(m)
    simulator.add_clock(1e-8)
    simulator.add_testbench(bench)
    simulator.run()
    return given, saturated
