import numpy as np
import pytest

import accel
from accel import Format
from tests.support.graphs import Case, Recipe


def test_noise_and_saturations_go_to_the_tensor_that_has_them():
    x = accel.input("x", (4000,), Format(16, 14))
    coarse = x.narrow(Format(8, 6)).named("coarse")
    cut = (coarse * 4).narrow(Format(8, 6)).named("cut")
    values = np.random.default_rng(0).uniform(-1, 1, 4000)
    rows = {row.name: row for row in accel.error_report(accel.Graph({"y": cut + 1}), {"x": values})}
    assert list(rows) == ["x", "coarse", "cut", "y"]
    # Rounding uniform values to n steps leaves them 20 log10(n) dB above the noise.
    assert rows["x"].snr_db == pytest.approx(20 * np.log10(2**15), abs=0.3)
    assert rows["coarse"].snr_db == pytest.approx(20 * np.log10(2**7), abs=0.3)
    steps = 4 * Format(8, 6).quantize(Format(16, 14).real(Format(16, 14).quantize(values))).astype(int)
    assert [row.saturated for row in rows.values()] == [0, 0, np.sum((steps < -128) | (steps > 127)), 0]


@pytest.mark.parametrize("seed", range(0, 40, 2))
def test_an_exact_graph_has_no_noise(seed):
    case = Case(Recipe.random(seed))
    assert case.exact
    assert not any(row.noise for row in accel.error_report(case.graph, case.samples, {}))
