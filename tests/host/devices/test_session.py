import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest

import accel
from accel import InputError

A, B = (accel.input(name, (3,), accel.Format(8)) for name in "ab")
GRAPH = accel.Graph({"y": A + B})


def test_a_call_needs_every_input_once(device):
    with device.load(GRAPH.compile()) as session:
        with pytest.raises(InputError, match="no value for the input 'b'"):
            session(a=np.ones(3))
        assert session({"b": [1, 2, 3]})["y"].tolist() == [2, 3, 4]
        with pytest.raises(InputError, match="'y' is an output"):
            session(y=np.ones(3))


def test_a_graph_must_be_compiled_first():
    with pytest.raises(InputError, match="not a Graph; compile a graph first"):
        accel.open_device("numpy").load(GRAPH)


def tripling(size):
    x, count = accel.input("x", (size,), accel.Format(8)), accel.state("count", np.zeros(1), accel.Format(16))
    return accel.Graph({"y": x[::-1] * 3}, updates={count: count + 1}).compile()


@pytest.fixture
def quick_switches():
    """Python then changes threads often enough to break any call that is not atomic."""
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(before)


@pytest.mark.parametrize("backend", ["numpy", "cpu", "opencl", "rtl", "50%numpy+50%cpu"])
@pytest.mark.parametrize("sessions", [1, 2])
def test_threads_that_share_a_session_or_a_device_get_their_own_results(
    devices, quick_switches, backend, sessions
):
    size, calls = (64, 24) if backend == "rtl" else (100_000, 120)
    with ExitStack() as stack, ThreadPoolExecutor(4) as pool:
        loaded = list(map(stack.enter_context, pool.map(devices(backend).load, [tripling(size)] * sessions)))

        def call(number):
            session, x = loaded[number % sessions], np.full(size, number, np.int8)
            if number % 3 == 0:
                return session(x=x)["y"]
            if number % 3 == 1:
                y = np.empty(size, np.int16)
                session.exchange({"x": x}, {"y": y})
                return y
            with session.lock:
                session.write("x", x)
                session.run()
                return session.read("y")

        results = list(pool.map(call, range(calls)))
        assert [np.unique(y).tolist() for y in results] == [[3 * number] for number in range(calls)]
        assert sum(session.read("count").item() for session in loaded) == calls
