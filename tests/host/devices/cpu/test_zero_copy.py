"""Kernels that work on the caller's arrays."""

import ctypes
import mmap

import numpy as np
import pytest

import accel
from accel.algorithms.imaging.pixels import UINT8, UINT16
from accel.host.devices.cpu import CpuDevice
from accel.opencl.cpu import maps

NO_ACCESS = 0
SHAPE = (37, 53)


def fenced(values, gap, at_end):
    """A copy that lies `gap` elements from a page which cannot be read."""
    inner = -(-(values.nbytes + gap * values.itemsize) // mmap.PAGESIZE) * mmap.PAGESIZE
    pages = np.frombuffer(mmap.mmap(-1, inner + 2 * mmap.PAGESIZE), np.uint8)
    for fence in (pages, pages[-mmap.PAGESIZE :]):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(fence.ctypes.data), mmap.PAGESIZE, NO_ACCESS) == 0
    room = pages[mmap.PAGESIZE : -mmap.PAGESIZE].view(values.dtype)
    start = room.size - gap - values.size if at_end else gap
    copy = room[start : start + values.size].reshape(values.shape)
    copy[...] = values
    return copy


def strided(x):
    steps = (-4, -3, -2, -1, 2, 3, 4, 5)
    flat = x.reshape((-1,))
    return {
        **{f"rows {step}": x[::-1, ::step] for step in steps},
        # Whole vectors whose last element is the array's last, or whose first is its first.
        **{f"end {step}": flat[-1 - 63 * abs(step) :][::step] for step in steps},
        **{f"start {step}": flat[: 1 + 63 * abs(step)][::step] for step in steps},
        "same": x,
        "turned": x.T,
        "sum": x.sum(-1),
        "tail": flat[-3:] + 1,
    }


def windows(x):
    taps = np.arange(-3, 4) * 41
    return {
        "filter": (accel.windows(x, (1, 7)) * taps).sum((-2, -1)),
        "largest": accel.windows(x, (3, 3), stride=2).max((-2, -1)),
    }


def products(x):
    weights = np.random.default_rng(0).integers(-9, 9, (40, x.shape[1]))
    return {"rows": x @ weights.T, "columns": weights[:, : len(x)] @ x, "fourth": weights[:, :37] @ x[:, ::4]}


@pytest.fixture(params=["avx512-vnni", "avx2", pytest.param("vectors", marks=pytest.mark.full)])
def cpu(request, devices, monkeypatch):
    if request.param not in devices("cpu").dialects:
        pytest.skip(f"this processor has no dialect {request.param}")
    monkeypatch.setattr(maps, "BROAD_OPERATIONS", 0)
    return CpuDevice(dialect=request.param)


@pytest.mark.parametrize(
    ("outputs", "format"), [(strided, UINT8), (strided, UINT16), (windows, UINT8), (products, UINT8)]
)
def test_nothing_is_touched_outside_the_callers_arrays(cpu, devices, outputs, format):
    """One byte too far would end the process."""
    program = accel.Graph(outputs(accel.input("x", SHAPE, format))).compile()
    x = np.random.default_rng(0).integers(0, format.high + 1, SHAPE).astype(f"u{format.bits // 8}")
    expected = devices("numpy").load(program)(x=x)
    with cpu.load(program) as session:
        for at_end in (False, True):
            found = {}
            for name, port in program.named("output").items():
                dtype = x.dtype if port.format == format else port.buffer.dtype
                found[name] = fenced(np.ones(port.shape, dtype), 0, at_end)
            session.exchange({"x": fenced(x, 0, at_end)}, found)
            for name, values in expected.items():
                np.testing.assert_array_equal(found[name], values, name)
        # The session's own buffer stays blank if the kernels really read the caller's array.
        assert session.download("x").any() == (outputs is products)


def test_an_array_is_bound_only_for_the_call_and_only_if_it_suits(devices):
    program = accel.Graph({"y": accel.input("x", (300,), UINT8)[::-1]}).compile()
    x, y = fenced(np.arange(300).astype(np.uint8), 64, False), np.zeros(600, np.uint8)
    with devices("cpu").load(program) as session:
        session.exchange({"x": x}, {"y": y[:300]})
        assert session(x=np.ones(300))["y"].tolist() == [1] * 300
        assert y[:300].tolist() == x[::-1].tolist()
        session.exchange({"x": x[::-1]}, {"y": y[::2]})
        assert y[::2].tolist() == x.tolist()
        with pytest.raises(accel.InputError, match="holds 0 to 255, not 0 to 299"):
            session.exchange({"x": np.arange(300)}, {"y": y[:300]})
        with pytest.raises(ValueError, match="read-only"):
            session.exchange({"x": x}, {"y": np.frombuffer(bytes(300), np.uint8)})
