# amaranth: UnusedElaboratable=no
"""Whole designs in Amaranth's simulator, against NumPy."""

import math

import numpy as np
import pytest
from amaranth.hdl import Module
from amaranth.lib import wiring

import accel
from accel import Format
from accel.dataflow.circuits.technology import Technology
from accel.dataflow.network.lowering import network_of
from accel.dataflow.planning.plan import Plan
from accel.hdl.dataflow.registers import OKAY, SLAVE_ERROR
from tests.support.dataflow import access, assert_as_numpy, integer_samples, random_samples, simulate
from tests.support.graphs import check_seeds
from tests.support.networks import random_network

BYTE = Format(8)


def planned(program, interval, multipliers=1 << 30, family="xc7", block_ram_price=150):
    plan = Plan.make(network_of(program), interval, Technology(family, block_ram_price), multipliers)
    plan.size_buffers()
    return accel.DataflowDesign(program, plan)


def weights(*shape, bits=8):
    return accel.constant(np.random.default_rng(shape).integers(-(1 << bits - 1), 1 << bits - 1, shape))


def residual():
    x = accel.input("x", (4, 6, 6), BYTE)
    inner = accel.clip(accel.floor(accel.layers.conv(x, weights(4, 4, 3, 3), padding=1) / 512), -128, 127)
    return {"y": x + accel.layers.conv(inner, weights(4, 4, 1, 1))}


def softmax():
    return {"y": accel.layers.softmax(accel.input("x", (3, 6), Format(8, 4)))}


def mirrored():
    return {"y": accel.imaging.gaussian(accel.input("x", (9, 12), accel.imaging.UINT8))}


def late_input():
    x, y = accel.input("x", (6, 8), BYTE), accel.input("y", (8, 6), BYTE)
    return {"sums": (x * x).sum(1), "joined": accel.concatenate([x.T + y, y])}


def batch_product():
    x, y = (accel.input(name, (24, 3), BYTE) for name in "xy")
    return {"sums": x.T @ y, "peaks": x.max(0)}


@pytest.mark.parametrize(
    ("outputs", "interval"),
    [(residual, 216), (softmax, 3), (mirrored, 81), (late_input, 24), (batch_product, 72)],
)
def test_runs_take_the_predicted_cycles_and_survive_stalls(outputs, interval):
    design = planned(accel.Graph(outputs()).compile(), interval, multipliers=12)
    ends = assert_as_numpy(design, random_samples(design.program, 4))
    assert ends[-1] - ends[-2] == design.interval_cycles <= interval
    assert abs(ends[0] - design.latency_cycles) <= design.latency_cycles // 20
    assert_as_numpy(design, random_samples(design.program, 3, seed=1), stalls=0.4)


@pytest.mark.parametrize(
    ("interval", "multipliers", "used"),
    [(1, 0, 0), (4, 0, 0), (4, 10, 10), (4, 15, 15), (4, 100, 24), (16, 4, 4)],
)
def test_products_in_adders_in_luts_and_two_to_a_block(interval, multipliers, used):
    x = accel.input("x", (12,), BYTE)
    design = planned(accel.Graph({"y": weights(8, 12) @ x}).compile(), interval, multipliers)
    extremes = [{"x": np.full(12, value)} for value in (-128, 127)]
    assert_as_numpy(design, random_samples(design.program, 6) + extremes)
    assert design.resources["dsps"] == used


def check_random(case, most_work):
    network, random = network_of(case.program), np.random.default_rng(case.seed)
    interval = max(math.prod(node.extents) for node in network) // random.choice([1, 2, 5, 12])
    choices = random.choice([0, 5, 1000]), random.choice(["ecp5", "xc7"]), random.choice([1, 150])
    design = planned(case.program, max(int(interval), 1), *(each.item() for each in choices))
    if design.latency_cycles * len(network) > most_work:
        return False
    samples = integer_samples(case)
    assert_as_numpy(design, [*samples, samples[0]], stalls=0.4, seed=case.seed)
    return True


@pytest.mark.parametrize(
    ("seeds", "most_work"), [(range(30), 1500), pytest.param(range(30, 600), 20_000, marks=pytest.mark.full)]
)
def test_random_graphs_under_stalls(seeds, most_work):
    checked = []
    check_seeds(seeds, lambda case: checked.append(check_random(case, most_work)))
    assert sum(checked) >= len(seeds) // 3


@pytest.mark.parametrize(
    "seed", [0, 2, 10, 46, 60, 75, *(pytest.param(seed, marks=pytest.mark.full) for seed in range(100, 160))]
)
def test_random_networks_keep_their_interval(seed):
    program = random_network(seed)
    longest = max(math.prod(node.extents) for node in network_of(program))
    design = planned(program, max(longest // int(np.random.default_rng(seed).integers(2, 24)), 1), 8)
    ends = assert_as_numpy(
        design, random_samples(program, 4 + design.latency_cycles // design.interval_cycles)
    )
    assert ends[-1] - ends[-2] == design.interval_cycles


def test_a_history_of_frames_is_kept_on_chip():
    frame = accel.input("frame", (4, 5), BYTE)
    past, updates = accel.history("past", frame, 3)
    y = accel.layers.conv(past, weights(2, 3, 2, 2))
    design = planned(accel.Graph({"y": y}, updates).compile(), 100)
    assert_as_numpy(design, random_samples(design.program, 5), stalls=0.2)


def test_states_are_read_and_written_between_runs_only():
    total = accel.state("total", np.array([1, -2, 3, 1 << 35]), Format(40))
    x = accel.input("x", (4,), BYTE)
    design = planned(accel.Graph(updates={total: total + x}).compile(), 2)
    component, (state,) = design.component(), design.ports.states
    bus, beats = component.control, component.in_x

    async def send(context, payload):
        context.set(beats.payload, payload), context.set(beats.valid, 1)
        await context.tick().until(beats.ready)
        context.set(beats.valid, 0)

    async def bench(context):
        for place, word in enumerate(state.to_words(np.array([-(1 << 33)])).tolist()):
            assert (await access(context, bus, state.address + 8 + 4 * place, word))[0] == OKAY
        assert (await access(context, bus, state.address + 4, 9, strobes=0b0011))[0] == SLAVE_ERROR
        await send(context, [10, 20])
        assert (await access(context, bus, state.address + 4, 9))[0] == SLAVE_ERROR
        assert (await access(context, bus, state.address))[0] == SLAVE_ERROR
        await send(context, [30, 40])
        await context.tick().until(~component.running)
        words = [(await access(context, bus, state.address + 4 * place))[1] for place in range(8)]
        assert state.from_words(np.array(words, "<u4")).tolist() == [11, 20 - (1 << 33), 33, 40 + (1 << 35)]

    simulate(component, bench)


class Squarer(wiring.Component):
    offset = 0

    def elaborate(self, platform):
        m, x = Module(), self.input0.payload[0]
        m.d.comb += self.input0.ready.eq(~self.output.valid | self.output.ready)
        with m.If(self.input0.ready):
            m.d.sync += self.output.valid.eq(self.input0.valid)
            m.d.sync += self.output.payload.result0[0].eq(x * x + self.offset * (x == 3))
        return m


class WrongSquarer(Squarer):
    offset = 1


def test_a_users_component_replaces_a_stage_only_if_it_agrees():
    x = accel.input("x", (8,), BYTE)
    design = planned(accel.Graph({"y": x * x}).compile(), 8)
    (name,) = (stage["name"] for stage in design.stages if stage["kind"] == "map")
    replaced = design.replacing(name, Squarer)
    assert_as_numpy(replaced, random_samples(design.program, 2), stalls=0.3)
    assert replaced.verilog() != design.verilog()
    with pytest.raises(
        accel.InputError, match=r"is \{'result0': \[10\]\}, and should be \{'result0': \[9\]\}"
    ):
        design.replacing(name, WrongSquarer)
    with pytest.raises(accel.InputError, match="must have the signature"):
        design.replacing(name, lambda signature: Squarer({}))
    with pytest.raises(accel.InputError, match=f"there is no stage 'square' that calculates, only: {name}"):
        design.replacing("square", Squarer)


def test_a_users_primitive_is_built_from_its_amaranth_form():
    flip = accel.Primitive(
        "flip", np.bitwise_xor, lambda a, b: (-128, 127), "{0} ^ {1}", lambda a, b, _: a ^ b
    )
    x, y = (accel.input(name, (6,), BYTE) for name in "xy")
    design = planned(accel.Graph({"z": accel.apply(flip, x, y)}).compile(), 3)
    assert_as_numpy(design, random_samples(design.program, 3))
