"""Sessions of both backends that run generated code."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import accel
from accel.host.targets import load_target


@pytest.fixture(params=["cpu", "opencl"])
def generated(request, devices):
    return devices(request.param)


def counter():
    count = accel.state("count", np.zeros(40_000), accel.Format(32))
    return accel.Graph(updates={count: count[::-1] + 1}).compile()


def test_a_program_too_large_for_the_device_is_refused(generated):
    small = type(generated)()
    small.largest_allocation = 100_000
    with pytest.raises(accel.InputError, match="use smaller batches or images"):
        small.load_whole(counter())


def test_a_closed_session_refuses_work(generated):
    session = generated.load(counter())
    session.close()
    session.close()
    for use in (session.run, session.profile, lambda: session.read("count")):
        with pytest.raises(accel.InputError, match="closed"):
            use()


def test_sessions_in_threads_keep_apart(generated):
    def count(times):
        with generated.load(counter()) as session:
            for _ in range(times):
                session.run(7)
            return set(session.download("count").tolist())

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(count, [20, 30, 40])) == [{140}, {210}, {280}]


def test_runs_with_pauses_between_them(generated):
    """The pool's helpers spin after a run, so these meet them awake, falling asleep and asleep."""
    with generated.load(counter()) as session:
        for pause in np.random.default_rng(0).uniform(0, 4e-4, 400):
            session.run()
            time.sleep(pause)
        assert set(session.download("count").tolist()) == {400}


def test_a_profile_runs_once_and_counts_as_numpy_does(generated, devices):
    x = accel.input("x", (50,), accel.Format(8))
    grown = accel.repeat(3, lambda value: value[::-1] * 2, x, formats=[accel.Format(8)])[0]
    program = accel.Graph({"y": (grown.sum() * 9).narrow(accel.Format(8))}).compile()
    with generated.load(program) as session, devices("numpy").load(program) as reference:
        for each in (session, reference):
            each.write("x", np.arange(50))
        ours, theirs = session.profile(), reference.profile()
        assert [(k.name, k.macs, k.saturated) for k in ours] == [
            (k.name, k.macs, k.saturated) for k in theirs
        ]
        assert session.saturations == reference.saturations > 0
        assert all(kernel.seconds > 0 for kernel in ours)


@pytest.mark.parametrize("batch", [96, pytest.param(102_400, marks=pytest.mark.full)])
def test_an_isa_step(generated, devices, batch):
    size = 300 if batch > 96 else 40
    target = load_target(f"isa-step:inputs={size},units={size},batch={batch},bits=8")
    with (
        generated.load(target.program) as session,
        devices("numpy").load(target.program) as reference,
    ):
        for each in (session, reference):
            each(**target.inputs)
        np.testing.assert_array_equal(session.download("weights"), reference.download("weights"))
        assert session.saturations == reference.saturations
