import numpy as np
import pytest

import accel
from accel.host.devices.cpu import CpuDevice
from accel.ir import expr as ir
from accel.ir.primitives import Primitive
from accel.ir.program import Kernel, Port, Program, Store
from accel.ir.view import Buffer, View

FORMS = {
    "hadd({0}, {1})": lambda a, b: (a + b) >> 1,
    "as_{T}(abs_diff({0}, {1}) + abs({0}))": lambda a, b: np.abs(a - b) + np.abs(a),
    "rhadd({0}, {1})": lambda a, b: (a + b + 1) >> 1,
    "mad24({0}, ({T})3, mul24({1}, ({T})2))": lambda a, b: 3 * a + 2 * b,
    "bitselect({0}, {1}, ({T})6)": lambda a, b: a & ~6 | b & 6,
    "select({0}, {1}, {0} < {1})": np.maximum,
    "popcount({0} & 255)": lambda a, b: np.bitwise_count(a & 255),
    "clamp({0}, -5, 9) + min({1}, 3)": lambda a, b: np.clip(a, -5, 9) + np.minimum(b, 3),
}


def applying(forms, size):
    a, b = (Buffer(name, size, -30_000, 30_000, "input") for name in "ab")
    buffers, stores = {"a": a, "b": b}, []
    for form, function in forms.items():
        primitive = Primitive("own", function, lambda a, b: (-(2**20), 2**20), form)
        buffers[form] = Buffer("y", size, -(2**20), 2**20, "output")
        value = ir.apply(primitive, ir.load(View(a, 0, (1,))), ir.load(View(b, 0, (1,))))
        stores.append(Store(View(buffers[form], 0, (1,)), value))
    ports = {name: Port(buffer, (size,), accel.Format(32)) for name, buffer in buffers.items()}
    return Program(ports, (Kernel("own", (size,), tuple(stores)),))


def test_a_users_primitive_may_call_opencls_functions(devices):
    a, b = np.random.default_rng(0).integers(-30_000, 30_000, (2, 100))
    with devices("cpu").load(applying(FORMS, 100)) as session:
        for form, values in session(a=a, b=b).items():
            np.testing.assert_array_equal(values, FORMS[form](a, b), form)


def test_code_that_does_not_compile_is_an_error(devices):
    with pytest.raises(accel.DeviceError, match=r"could not load the program.*'unheard_of'"):
        devices("cpu").load(applying({"unheard_of({0}, {1})": np.add}, 100))


def test_more_threads_than_cores(devices, monkeypatch):
    devices("cpu")
    monkeypatch.setenv("ACCEL_CPU_THREADS", "9")
    count = accel.state("count", np.arange(400_000), accel.Format(32))
    with (
        CpuDevice() as device,
        device.load(accel.Graph(updates={count: count[::-1] + 1}).compile()) as session,
    ):
        for _ in range(20):
            session.run(3)
        assert device.units == 9
        np.testing.assert_array_equal(session.download("count"), np.arange(400_000) + 60)


@pytest.mark.parametrize("threads", ["0", "many", "-1", "99999"])
def test_a_bad_count_of_threads_is_refused(monkeypatch, threads):
    monkeypatch.setenv("ACCEL_CPU_THREADS", threads)
    with pytest.raises(accel.InputError, match=f"ACCEL_CPU_THREADS is '{threads}'"):
        accel.open_device("cpu")
