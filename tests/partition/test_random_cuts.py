"""However a random graph is cut, every bit and the count of saturations stay the same."""

import numpy as np
import pytest

import accel
from accel import Format
from accel.errors import NoRoomError
from accel.host.devices.base import Device
from accel.host.devices.split import SplitSession
from accel.host.devices.strips import StripSession
from accel.ir.validate import validate
from accel.partition.planning import Speed, for_speed, stages
from tests.support.checks import BoundsSession, assert_identical
from tests.support.graphs import check_seeds

full = pytest.mark.full


class Strict(Device):
    """Proves each piece valid, and checks every value against its interval."""

    name, memory = "strict", 1 << 40

    def load_whole(self, program):
        validate(program)
        return BoundsSession(program)


class Cutting(Device):
    name = "cut"

    def __init__(self, planner, members):
        self.planner, self.members, self.sessions = planner, members, []

    def load_whole(self, program):
        self.sessions.append(SplitSession(program, self.planner(program), self.members))
        return self.sessions[-1]

    @property
    def cut_share(self):
        return np.mean([any(len(each) > 1 for each in session.pieces.values()) for session in self.sessions])


def sharing(members, latency, seed=0):
    random = np.random.default_rng(seed)

    def planner(program):
        rates = sorted(random.uniform(0.1, 1, len(members)), reverse=True)
        return for_speed(program, [Speed(rate, latency, 0) for rate in rates], insist=True)

    return Cutting(planner, members)


@pytest.mark.parametrize("seeds", [range(60), pytest.param(range(60, 1500), marks=full)], ids=str)
@pytest.mark.parametrize(("count", "latency"), [(2, 0), (3, 1e4), (5, 1e12)])
def test_any_shares_give_the_same_bits(count, latency, seeds):
    """A long latency makes long stages with wide halos, and none makes an exchange after most kernels."""
    device = sharing([Strict() for _ in range(count)], latency)
    check_seeds(
        [10_000 * count + seed for seed in seeds], lambda x: assert_identical(device, x.program, x.samples)
    )
    assert device.cut_share > 0.9


@pytest.mark.parametrize("seeds", [range(12), pytest.param(range(12, 300), marks=full)], ids=str)
def test_numpy_and_the_engine_share_random_graphs(seeds, devices):
    device = sharing([devices("rtl"), Strict()], 1e4)
    check_seeds(seeds, lambda case: assert_identical(device, case.program, case.samples))
    assert device.cut_share > 0.9


@pytest.mark.parametrize("seeds", [range(2), pytest.param(range(2, 80), marks=full)], ids=str)
def test_numpy_and_cpu_share_random_graphs(seeds, devices):
    device = sharing([Strict(), devices("cpu")], 1e12)
    check_seeds(seeds, lambda case: assert_identical(device, case.program, case.samples))
    assert device.cut_share > 0.9


class Small(Strict):
    def __init__(self, memory):
        self.memory, self.loads = memory, 0

    def load_whole(self, program):
        if program.nbytes > self.memory:
            raise NoRoomError("too large", self.memory)
        self.loads += 1
        return super().load_whole(program)


@pytest.mark.parametrize("seeds", [range(20), pytest.param(range(20, 600), marks=full)], ids=str)
def test_streaming_through_a_small_memory_gives_the_same_bits(seeds):
    """Each graph gets the least memory, by doubling, that it is not refused for."""

    def check(case):
        device = Small(case.program.nbytes // 12 + 1)
        while True:
            try:
                device.load(case.program).close()
                break
            except NoRoomError:
                device.memory *= 2
        assert_identical(device, case.program, case.samples)
        shares.append(device.memory / case.program.nbytes)

    shares = []
    check_seeds(seeds, check, scale=2)
    assert np.median(shares) < 0.7


def test_pieces_share_a_constant():
    x = accel.input("x", (256, 2), Format(8))
    program = accel.Graph({"y": np.random.default_rng(0).normal(size=(512, 256)) @ x}).compile()
    (weights,) = (buffer.data for buffer in program.buffers if buffer.role == "constant")
    with Small(program.nbytes // 8).load(program) as session:
        parts = [x.data for each in session.pieces.values() for piece in each for x in piece.program.buffers]
    assert all(np.shares_memory(part, weights) for part in parts if part is not None)


def test_a_device_that_refuses_every_piece_ends_in_an_error():
    class Full(Strict):
        def load_whole(self, program):
            raise NoRoomError("no room", 1 << 30)

    x = accel.input("x", (2, 2), Format(8))
    with pytest.raises(NoRoomError, match="cannot be cut"):
        Full().load(accel.Graph({"y": x @ x}).compile()).run()


def test_a_failed_run_leaves_no_device_ahead_of_the_host(monkeypatch):
    count = accel.state("count", np.zeros(8), Format(8))
    with sharing([Strict(), Strict()], 0).load(accel.Graph(updates={count: count + 1}).compile()) as session:
        with monkeypatch.context() as patch:
            patch.setattr(list(session._loaded.values())[-1], "run", lambda repeat: 1 / 0)
            with pytest.raises(ZeroDivisionError):
                session.run()
        session.run()
        assert session.read("count").tolist() == [1] * 8


def test_a_gather_from_a_reversed_tensor_is_a_valid_program():
    x, rows = accel.input("x", (9, 4), Format(8)), accel.input("rows", (5,), Format(8))
    values, chosen = np.arange(36).reshape(9, 4), [0, 8, 3, 3, 1]
    with Strict().load(accel.Graph({"y": x[::-2][rows]}).compile()) as session:
        np.testing.assert_array_equal(
            session(x=values, rows=chosen)["y"], values[::-2].take(chosen, 0, mode="clip")
        )


class InStrips(Device):
    name = "strips"

    def __init__(self):
        self.plans = []

    def load_whole(self, program):
        session = StripSession(program, Strict(), program.nbytes // 8)
        self.plans.append(session.plan)
        return session


@pytest.mark.parametrize("seeds", [range(30), pytest.param(range(30, 600), marks=full)], ids=str)
def test_strips_give_the_same_bits(seeds):
    device = InStrips()
    check_seeds(seeds, lambda case: assert_identical(device, case.program, case.samples))
    assert np.mean([any(stage.cuts for stage in stages(plan)) for plan in device.plans]) > 0.5
