"""Whole numbers stay exact through quotients, means, comparisons and indices, with samples or without."""

import numpy as np
import pytest

import accel
from accel import Format
from tests.support.checks import BoundsSession

BYTE = Format(8, signed=False)


def run(function, values, format, calibrated=False):
    sample = {"x": np.array(values, float)}
    graph = accel.Graph({"y": function(accel.input("x", sample["x"].shape, format))})
    return BoundsSession(graph.compile(sample if calibrated else None))(**sample)["y"].tolist()


@pytest.mark.parametrize("divisor", [3, 7, 10, 49, 255, 1000, 32749, -6])
@pytest.mark.parametrize("format", [BYTE, Format(16), Format(24), Format(32), Format(44)], ids=str)
def test_the_floor_of_a_quotient(divisor, format):
    some = np.random.default_rng(0).integers(format.low, format.high, 300) // divisor * divisor
    values = np.clip([*some, *some - 1, *some + 1, format.low, format.high, 0], format.low, format.high)
    assert run(lambda x: accel.floor(x / divisor), values, format) == (values // divisor).tolist()


@pytest.mark.parametrize("calibrated", [False, True])
def test_every_byte(calibrated):
    x = np.arange(256)
    for function, right in [
        (lambda x: x / 255 >= 1, x >= 255),
        (lambda x: x / 10 == 3, x == 30),
        (lambda x: x / 255 > 0.2, x > 51),
        (lambda x: accel.floor(x * 0.1), x // 10),
        (lambda x: accel.floor(x / 10 + 0.5), (x + 5) // 10),
        (lambda x: accel.floor(x / 3 + x[::-1] / 7), (7 * x + 3 * x[::-1]) // 21),
        (lambda x: accel.floor(x / 255 * 100), x * 100 // 255),
        (lambda x: accel.constant(np.arange(90) * 2)[x / 3], x // 3 * 2),
    ]:
        assert run(function, x, BYTE, calibrated) == right.tolist()


def test_means():
    image = np.random.default_rng(0).integers(0, 256, (40, 9))
    assert run(lambda x: accel.floor(x.mean(1)), image, BYTE) == (image.sum(1) // 9).tolist()
    assert run(lambda x: x.mean(), [200] * 9, BYTE, calibrated=True) == 200
    pooled = run(
        lambda x: accel.floor(accel.layers.average_pool(x, (3, 3), padding=1)), [[201] * 7] * 7, BYTE
    )
    assert np.unique(pooled).tolist() == [201]


def test_indices_without_a_format():
    table = np.arange(70000) % 7
    assert run(lambda x: accel.constant(table)[x], [2, 20001, 69999, -1], None, True) == [2, 2, 6, 6]
    assert run(lambda x: accel.floor(x / 10), [10, 20, 30, 70], None, True) == [1, 2, 3, 7]


def test_negative_indices_count_from_the_end():
    assert run(lambda x: accel.constant(np.arange(5))[x], [-1, -5, -9, 9], Format(8)) == [4, 0, 0, 4]
    assert run(lambda x: accel.put(accel.constant(np.zeros(3)), x[0], 7), [-1], Format(8)) == [0, 0, 7]
    assert run(lambda x: accel.scatter_add(3, x, 1), [-1, -1, 0], Format(8)) == [1, 0, 2]
