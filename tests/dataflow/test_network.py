"""Which stream each node reads, and in which order."""

import numpy as np
import pytest

import accel
from accel import Format
from accel.dataflow.network.lowering import network_of
from accel.dataflow.network.nodes import OUTSIDE, Calculation
from accel.dataflow.network.origins import reachable

BYTE = Format(8)


def calculations(outputs):
    return [node for node in network_of(accel.Graph(outputs).compile()) if isinstance(node, Calculation)]


@pytest.mark.parametrize("seed", range(10))
def test_reachable_sums_are_those_of_every_index(seed):
    random = np.random.default_rng(seed)
    strides, extents = random.integers(-9, 10, 3), random.integers(1, 6, 3)
    sums = np.unique(np.array(list(np.ndindex(*extents))) @ strides)
    assert np.array_equal(np.flatnonzero(reachable(strides.tolist(), extents.tolist())), sums - sums[0])


@pytest.mark.parametrize("mode", ["constant", "reflect", "wrap"])
def test_padding_is_a_table_of_coordinates_and_no_node(mode):
    x = accel.input("x", (5, 6), BYTE)
    (node,) = calculations({"y": abs(accel.pad(x, ((2, 1), (0, 0)), mode=mode))})
    extra = {"constant_values": OUTSIDE} if mode == "constant" else {}
    rows, columns = node.accesses[0].dimensions
    assert rows.table.tolist() == np.pad(np.arange(5), (2, 1), mode, **extra).tolist()
    assert columns.table.tolist() == list(range(6))


def test_a_convolution_goes_through_pixels_then_filters_then_taps():
    filters = np.random.default_rng(0).integers(-9, 9, (5, 4, 3, 3))
    x = accel.input("x", (4, 20, 30), BYTE)
    program = accel.Graph({"y": accel.layers.conv(x, accel.constant(filters))}).compile()
    picture, product, *_, result = network_of(program)
    assert picture.order == result.order == (1, 2, 0)
    assert (product.extents, product.terms) == ((18, 28, 5, 3, 3, 4), range(3, 6))


def test_a_sum_over_a_long_batch_keeps_its_sums_and_not_its_terms():
    x, y = (accel.input(name, (500, 4), BYTE) for name in "xy")
    (product,) = calculations({"sums": x.T @ y})
    assert (product.extents, product.terms) == ((500, 4, 4), range(1))


def test_a_very_long_loop_is_refused_with_the_cure():
    x = accel.input("x", (4,), BYTE)
    graph = accel.Graph(
        {"y": accel.repeat(5000, lambda value: accel.maximum(value, 1), x, formats=[BYTE])[0]}
    )
    with pytest.raises(
        accel.InputError, match=r"with its loops written out.*keep the loop's values in states"
    ):
        network_of(graph.compile())
