import numpy as np
import pytest
from scipy import signal, special

import accel
from accel import layers

RANDOM = np.random.default_rng(0)
IMAGE = RANDOM.normal(size=(3, 9, 10))


def result(layer, x=IMAGE):
    graph = accel.Graph({"y": layer(accel.input("x", x.shape))})
    return accel.open_device("numpy").load(graph.compile({"x": x}))(x=x)["y"]


def test_a_connection_table_reads_only_its_channels():
    table, kernels = [[0, 2], [1], [2, 1, 0]], iter(weights := RANDOM.normal(size=(6, 3, 2)))
    expected = [
        sum(signal.correlate2d(IMAGE[c], next(kernels), "valid") for c in sources) for sources in table
    ]
    np.testing.assert_allclose(
        result(lambda x: layers.conv(x, weights, connections=table)), expected, atol=0.01
    )


def test_a_reflected_border_and_computed_weights():
    expected = signal.correlate(np.pad(IMAGE, [(0, 0), (1, 1), (1, 1)], "reflect"), IMAGE[:, :3, :3], "valid")
    found = result(lambda x: layers.conv(x, x[None, :, :3, :3], padding="same", border="reflect"))
    np.testing.assert_allclose(found, expected, atol=0.01)


def test_each_filter_has_its_own_scale_at_8_bits():
    weights = RANDOM.normal(size=(3, 10)) * [[100], [1], [0.1]]
    exact = IMAGE @ weights.T

    def errors(**options):
        return (result(lambda x: layers.dense(x, weights, bits=8, **options)) - exact).std(
            (0, 1)
        ) / exact.std((0, 1))

    assert errors().max() < 0.02
    assert errors(per_channel=False).max() > 0.5


def test_softmax_and_standardising():
    np.testing.assert_allclose(
        result(lambda x: layers.softmax(x * 9, 0)), special.softmax(IMAGE * 9, 0), atol=2e-3
    )
    centred = IMAGE - IMAGE.mean((1, 2), keepdims=True)
    expected = centred / centred.std((1, 2), keepdims=True)
    np.testing.assert_allclose(result(lambda x: layers.standardise(x, (1, 2))), expected, atol=2e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": 3}, "do not fit 3 input channels"),
        ({"stride": 0}, "stride must be positive"),
        ({"dilation": (1, 2, 3)}, "each of 2 axes"),
        ({"padding": "full"}, "'same' or 'same_lower'"),
        ({"bias": np.ones(5)}, "does not fit 2 filters"),
        ({"connections": [[0], [3]]}, "channels from 0 to 2"),
        ({"bits": 17}, "2 to 16 bits"),
    ],
)
def test_mistakes_are_named(options, message):
    weights = np.ones((2, 3, 3) if "connections" in options else (2, 3, 3, 3))
    with pytest.raises(accel.GraphError, match=message):
        layers.conv(accel.input("x", IMAGE.shape), weights, **options)


def test_a_pool_needs_a_size_for_each_axis():
    with pytest.raises(accel.GraphError, match=r"as in \(2, 2\)"):
        layers.max_pool(accel.input("x", IMAGE.shape), 2)


def test_a_layers_kernels_are_named_after_the_callers_line():
    y = layers.conv(accel.input("x", IMAGE.shape), np.ones((2, 3, 3, 3)))
    (kernel,) = accel.Graph({"y": y}).compile({"x": IMAGE}).steps
    assert kernel.name.startswith("test_layers.py:")
