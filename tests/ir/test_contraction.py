"""Sums of products over windows that are too large to unroll."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from accel.ir import contraction


@pytest.mark.parametrize("step", [1, 2, -1])
@pytest.mark.parametrize("count", [1, 3, 40])
def test_filters_over_windows_match_einsum(monkeypatch, step, count):
    monkeypatch.setattr(contraction, "LARGEST_COPY", 300)
    random = np.random.default_rng(count)
    picture = random.integers(-99, 99, (2, 14, 11))[:, :: np.sign(step)]
    windows = sliding_window_view(picture, (3, 4), (1, 2)).transpose(1, 2, 0, 3, 4)[None, :: abs(step)]
    filters = random.integers(-99, 99, (count, 1, 1, 2, 3, 4))
    right = np.einsum("fcij,yxcij->fyx", filters[:, 0, 0], windows[0])
    for operands in (filters, windows), (windows, filters):
        np.testing.assert_array_equal(contraction.contract(*operands, 3), right)
