import numpy as np
import pytest

import accel
from accel.layers import conv, max_pool
from accel.reports.layers import layer_of

IMAGE = accel.input("image", (6, 20, 16), accel.Format(8))
ROWS = accel.input("rows", (5, 12), accel.Format(8))


def weights(*shape):
    return accel.constant(np.random.default_rng(0).normal(size=shape)).narrow()


@pytest.mark.parametrize(
    ("result", "label"),
    [
        (conv(IMAGE, weights(10, 6, 3, 3)), "convolution 3x3, 6 to 10, at 18x14"),
        (conv(IMAGE, weights(10, 6, 5, 3), stride=2), "convolution 5x3, 6 to 10, at 8x7"),
        (conv(IMAGE, weights(10, 6, 2, 2), stride=2), "convolution 2x2, 6 to 10, at 10x8"),
        (conv(IMAGE, weights(10, 3, 3, 3), groups=2), "convolution 3x3, 6 to 10, at 18x14"),
        (conv(IMAGE, weights(6, 1, 3, 3), groups=6), "depthwise 3x3, 6 channels, at 18x14"),
        (conv(IMAGE, weights(10, 6, 1, 1)), "pointwise 6 to 10, at 20x16"),
        (ROWS @ weights(12, 7), "dense 12 to 7, 5 rows"),
        (ROWS[0] @ weights(12, 7), "dense 12 to 7"),
        (ROWS @ ROWS.T, "product 5x5 over 12"),
        (max_pool(IMAGE, (2, 2)), "pooling 2x2 to 6x10x8"),
        (ROWS.sum(1), "sum of 12 to 5"),
        (ROWS.max(0), "maximum of 5 to 12"),
        (ROWS * ROWS, "elementwise 5x12"),
        (ROWS.T, "copy 12x5"),
        (ROWS.take(accel.input("index", (3,), accel.Format(8))), "gather 3x12"),
    ],
)
def test_a_layer_is_named_by_its_kind_and_shape(result, label):
    assert label in [layer_of(kernel).label for kernel in accel.Graph({"y": result}).compile().steps]
