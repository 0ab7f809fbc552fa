"""Kernels that work on the caller's arrays."""

import ctypes
import mmap

import numpy as np
import pytest

import accel
from accel.algorithms.imaging.pixels import UINT8, UINT16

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
    return {"same": x, "mirrored": x[::-1, ::-4], "sparse": x[:, ::4] + 1, "turned": x.T, "sum": x.sum(-1)}


def products(x):
    weights = np.random.default_rng(0).integers(-9, 9, (40, x.shape[1]))
    return {"rows": x @ weights.T, "columns": weights[:, : len(x)] @ x, "fourth": weights[:, :37] @ x[:, ::4]}


@pytest.mark.parametrize(("outputs", "format"), [(strided, UINT8), (strided, UINT16), (products, UINT8)])
def test_arrays_at_the_edge_of_memory_give_what_numpy_does(opencl, devices, outputs, format):
    program = accel.Graph(outputs(accel.input("x", SHAPE, format))).compile()
    x = np.random.default_rng(0).integers(0, format.high + 1, SHAPE).astype(f"u{format.bits // 8}")
    expected = devices("numpy").load(program)(x=x)
    with opencl.load(program) as session:
        for gap in (0, 3, 63, 64, 255, 256):
            for at_end in (False, True):
                found = {
                    name: fenced(
                        np.ones(port.shape, x.dtype if port.format == format else port.buffer.dtype),
                        0,
                        at_end,
                    )
                    for name, port in program.named("output").items()
                }
                session.exchange({"x": fenced(x, gap, at_end)}, found)
                for name, values in expected.items():
                    np.testing.assert_array_equal(found[name], values, name)


def test_an_array_is_borrowed_only_for_the_call_and_only_if_it_suits(devices):
    program = accel.Graph({"y": accel.input("x", (300,), UINT8)[::-1]}).compile()
    x, y = fenced(np.arange(300).astype(np.uint8), 64, False), np.zeros(600, np.uint8)
    with devices("opencl").load(program) as session:
        session.exchange({"x": x}, {"y": y[:300]})
        assert session(x=np.ones(300))["y"].tolist() == [1] * 300
        assert y[:300].tolist() == x[::-1].tolist()
        session.exchange({"x": x[::-1]}, {"y": y[::2]})
        assert y[::2].tolist() == x.tolist()
        with pytest.raises(accel.InputError, match="holds 0 to 255, not 0 to 299"):
            session.exchange({"x": np.arange(300)}, {"y": y[:300]})
        with pytest.raises(ValueError, match="read-only"):
            session.exchange({"x": x}, {"y": np.frombuffer(bytes(300), np.uint8)})
