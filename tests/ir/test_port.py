"""Ports round as their formats do."""

import numpy as np
import pytest

from accel.errors import InputError
from accel.ir.format import Format
from accel.ir.port import MANY_VALUES, Port
from accel.ir.view import Buffer


@pytest.mark.parametrize("format", [Format(8), Format(16, 12), Format(22, -3), Format(32, 28)])
def test_float32_rounds_as_float64_does(format):
    port = Port(Buffer("x", 1, format.low, format.high, "input"), (1,), format)
    halves = np.concatenate([np.arange(-MANY_VALUES, MANY_VALUES), 2.0 ** np.arange(34) - 1]) + 0.5
    middle = format.real(np.concatenate([halves, -halves, [0]])).astype(np.float32)
    values = np.concatenate([middle, *(np.nextafter(middle, np.float32(end)) for end in (-np.inf, np.inf))])
    for each in (values, np.append(values, np.float32(3e38))):
        found, right = (port.saturated(port.steps(x)) for x in (each, each.astype(np.float64)))
        np.testing.assert_array_equal(found[0], right[0])
        assert found[1] == right[1]
    with pytest.raises(InputError, match="NaN"):
        port.steps(np.append(values, np.float32("nan")))
