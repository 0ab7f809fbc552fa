"""Each operation, on each backend: close to NumPy in float64, and the same bits as the NumPy backend."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy import signal, special

import accel
from accel import Format

WEIGHTS = np.random.default_rng(1).normal(size=(5, 3, 3, 3))
ROWS = np.array([4, 0, 0, 2, 1, 3, 2])


def convolve(x, stride=1, dilation=1):
    patches = accel.windows(accel.pad(x, [(1, 1), (1, 2)]), (3, 3), stride=stride, dilation=dilation)
    return accel.einsum("fcij,cyxij->fyx", WEIGHTS, patches)


def correlate(x, stride=1, dilation=1):
    spread = np.zeros((5, 3, 2 * dilation + 1, 2 * dilation + 1))
    spread[..., ::dilation, ::dilation] = WEIGHTS
    padded = np.pad(x, [(0, 0), (1, 1), (1, 2)])
    return np.stack([signal.correlate(padded, w, "valid")[0, ::stride, ::stride] for w in spread])


def halve_and_add(x):
    return accel.repeat(3, lambda a, b: (a * 0.5 + b, a), x, x * 0.25)[0]


def nested_loops(x):
    return accel.repeat(2, lambda a: accel.repeat(3, lambda b: b * 0.5 + a, x)[0], x)[0]


def histogram(x):
    return np.bincount(np.clip(np.floor(x + 3), 0, 5).astype(int).ravel(), minlength=6)


def summed_rows(x):
    result = np.zeros((5, x.shape[1]))
    np.add.at(result, ROWS, x)
    return result


CASES = {
    "arithmetic": ([(7, 9), (9,)], lambda a, b: (a - b) * a + 0.3 * b - 2, None),
    "matmul": ([(13, 37), (37, 11)], lambda a, b: a @ b, None),
    "matmul, transposed": ([(37, 13), (11, 37)], lambda a, b: a.T @ b.T, None),
    "matmul, stacked": ([(2, 1, 5, 7), (3, 7, 4)], lambda a, b: a @ b, None),
    "matmul, long": ([(5, 1500), (1500, 6)], lambda a, b: a @ b, None),
    "matrix and vector": ([(9, 21), (21,)], lambda a, b: a @ b, None),
    "dot product": ([(50,), (50,)], lambda a, b: a @ b, None),
    "two products": ([(6, 8), (8, 6)], lambda a, b: a @ b - (a @ b).T + b.T @ a.T, None),
    "convolution": ([(3, 9, 12)], convolve, correlate),
    "stride 2": ([(3, 11, 14)], lambda x: convolve(x, 2), lambda x: correlate(x, 2)),
    "stride 3": ([(3, 11, 14)], lambda x: convolve(x, 3), lambda x: correlate(x, 3)),
    "dilation": ([(3, 9, 12)], lambda x: convolve(x, 1, 2), lambda x: correlate(x, 1, 2)),
    "max pooling": (
        [(2, 9, 11)],
        lambda x: accel.windows(accel.pad(x, [(1, 1)] * 2, value=-np.inf), (3, 3), stride=2).max((-1, -2)),
        lambda x: sliding_window_view(
            np.pad(x, [(0, 0), (1, 1), (1, 1)], constant_values=-np.inf), (3, 3), (1, 2)
        )[:, ::2, ::2].max((-1, -2)),
    ),
    "sums": ([(5, 6, 7)], lambda x: x.sum(1) + (x * x).sum((0, 1)) + x.mean(), None),
    "extremes": ([(5, 6, 7)], lambda x: x.max(0) - x.min(2).max(0)[:, None], None),
    "argmax": ([(6, 19)], lambda x: accel.floor(x).argmax(1), lambda x: np.floor(x).argmax(1)),
    "running sum": ([(3, 11)], lambda x: accel.cumsum(x), lambda x: np.cumsum(x, -1)),
    "views": ([(4, 6, 5)], lambda x: x[::-1, 1::2].transpose(2, 0, 1).reshape(5, -1)[:, None, 2:], None),
    "choice": (
        [(40,), (40,)],
        lambda a, b: accel.where(a < b, abs(a), accel.clip(b, -1, 0.5)) + accel.sign(a) + (a >= 0.5),
        lambda a, b: np.where(a < b, abs(a), np.clip(b, -1, 0.5)) + np.sign(a) + (a >= 0.5),
    ),
    "joins": (
        [(3, 4), (3, 4)],
        lambda a, b: accel.concatenate([accel.stack([a, 3 * b], 1).reshape(6, 4), a]),
        lambda a, b: np.concatenate([np.stack([a, 3 * b], 1).reshape(6, 4), a]),
    ),
    "replicate": (
        [(4, 5)],
        lambda x: accel.pad(x, [(2, 1)] * 2, "replicate"),
        lambda x: np.pad(x, (2, 1), "edge"),
    ),
    "reflect": (
        [(3, 5)],
        lambda x: accel.pad(x, [(4, 1)] * 2, "reflect"),
        lambda x: np.pad(x, (4, 1), "reflect"),
    ),
    "gather rows": ([(5, 9)], lambda x: x[ROWS] + 1, None),
    "gather elements": (
        [(12,), (3, 5)],
        lambda x, at: x[at * 3 + 6] * at,
        lambda x, at: x[np.clip(np.floor(at * 3 + 6), -12, 11).astype(int)] * at,
    ),
    "gathered operand": (
        [(4, 5, 6), (6, 3)],
        lambda x, y: x[y[:4, 0].argmax()] @ y,
        lambda x, y: x[y[:4, 0].argmax()] @ y,
    ),
    "histogram": ([(4, 6)], lambda x: accel.scatter_add(6, x + 3, 1), histogram),
    "scatter rows": ([(7, 5)], lambda x: accel.scatter_add(5, accel.constant(ROWS), x), summed_rows),
    "loop": ([(5, 5)], halve_and_add, lambda x: 1.4375 * x),
    "nested loops": ([(9,)], nested_loops, lambda x: (0.125 + 1.75 * 1.875) * x),
    "sigmoid": ([(300,)], lambda x: accel.sigmoid(3 * x), lambda x: special.expit(3 * x)),
    "tanh": ([(300,)], accel.tanh, np.tanh),
    "table": ([(300,)], lambda x: accel.table(x, np.sin), np.sin),
    "sqrt": ([(300,)], lambda x: accel.sqrt(x * x), np.abs),
    "rsqrt": ([(300,)], lambda x: accel.rsqrt(x * x + 0.01), lambda x: (x * x + 0.01) ** -0.5),
    "division": ([(300,), (300,)], lambda a, b: a / (b + 5) / 3, None),
    "exp": ([(300,)], accel.exp, np.exp),
    "log": ([(300,)], lambda x: accel.log(abs(x) + 0.125), lambda x: np.log(abs(x) + 0.125)),
    "atan2": ([(300,), (300,)], accel.atan2, np.arctan2),
}


@pytest.mark.parametrize("case", CASES)
def test_operation(case, device, devices):
    shapes, build, expect = CASES[case]
    format = Format(16, 12)
    random = np.random.default_rng(0)
    sample = {
        f"x{i}": format.real(format.quantize(random.normal(size=shape))) for i, shape in enumerate(shapes)
    }
    graph = accel.Graph({"y": build(*(accel.input(name, x.shape, format) for name, x in sample.items()))})
    expected = (expect or build)(*sample.values())
    np.testing.assert_allclose(graph.evaluate(sample)["y"], expected, atol=1e-4)

    program = graph.compile(sample)
    with device.load(program) as session, devices("numpy").load(program) as reference:
        result = session(**sample)["y"]
        np.testing.assert_array_equal(result, reference(**sample)["y"])
        assert session.saturations == reference.saturations == 0
    np.testing.assert_allclose(result, expected, atol=6e-4 * np.abs(expected).max())


def test_narrowing_rounds_halves_up_and_counts_saturations(device):
    x = accel.input("x", (7,), Format(16, 4))
    with device.load(accel.Graph({"y": x.narrow(Format(4, 0))}).compile()) as session:
        assert session(x=[-2.5, -0.5, 0.5, 1.4375, 7.4375, 7.5, -100])["y"].tolist() == [
            -2,
            0,
            1,
            1,
            7,
            7,
            -8,
        ]
        assert session.saturations == 2


def test_wide_values_are_exact_and_saturate(device):
    x = accel.input("x", (5,), Format(40))
    values = [-(2**39), 2**39 - 1, -1, 65536, 2**31]
    graph = accel.Graph({"triple": x * 3 + 2**30, "word": x.narrow(Format(32))})
    with device.load(graph.compile()) as session:
        result = session(x=values)
        assert result["triple"].tolist() == [3 * value + 2**30 for value in values]
        assert result["word"].tolist() == [-(2**31), 2**31 - 1, -1, 65536, 2**31 - 1]
        assert session.saturations == 3


def test_full_range_sum_does_not_overflow(device):
    x = accel.input("x", (2, 5000), Format(16))
    with device.load(accel.Graph({"y": x @ x.T}).compile()) as session:
        assert (session(x=np.full((2, 5000), -32768))["y"] == 5000 * 2**30).all()


def test_states_update_together_and_persist(device):
    a, b = (accel.state(name, [1, 2, 3], Format(32)) for name in "ab")
    with device.load(accel.Graph(updates={a: b, b: a + b[::-1]}).compile()) as session:
        session.run(4)
        session.run()
        first = second = np.array([1, 2, 3])
        for _ in range(5):
            first, second = second, first + second[::-1]
        assert (session.read("a").tolist(), session.read("b").tolist()) == (first.tolist(), second.tolist())


def test_ring_of_frames(device):
    frame = accel.input("frame", (2, 3), Format(8, signed=False))
    ring, cursor = (
        accel.state("ring", np.zeros((3, 2, 3)), Format(8, signed=False)),
        accel.state("at", 0, Format(8)),
    )
    newer = accel.put(ring, cursor, frame)
    graph = accel.Graph({"sum": newer.sum(0)}, {ring: newer, cursor: accel.where(cursor < 2, cursor + 1, 0)})
    frames = np.random.default_rng(0).integers(0, 256, (5, 2, 3))
    with device.load(graph.compile()) as session:
        for time in range(5):
            np.testing.assert_array_equal(session(frame=frames[time])["sum"], frames[: time + 1][-3:].sum(0))
