"""Formulas are right, or refused."""

from collections import Counter

import numpy as np
import pytest

import accel
from accel import Format, PrecisionError
from tests.support.checks import BoundsSession, assert_identical
from tests.support.formulas import formula, outcome


def compiled(function, values, format=None, **options):
    sample = {"x": np.array(values, float)}
    graph = accel.Graph({"y": function(accel.input("x", sample["x"].shape, format))})
    return graph.compile(sample, **options), sample


def run(function, values, format=None, **options):
    program, sample = compiled(function, values, format, **options)
    return BoundsSession(program)(**sample)["y"]


WIDE = {
    "a sigmoid written out": (lambda x: 1 / (1 + np.exp(-x)), [-15, -1, 0, 2]),
    "a sigmoid's tail": (lambda x: np.tanh(x), [1e-6, -1e-3, 0.5, 9]),
    "unequal factors": (lambda x: x * np.array([1e-5, 1, 10]), [50000, 0.5, 0.05]),
    "exponentials": (np.exp, [-300, -40, 0, 35, 600]),
    "logarithms": (np.log, [1e-30, 0.999, 1.001, 1e20]),
    "roots": (np.sqrt, [0, 1e-12, 2, 1e14]),
    "quotients": (lambda x: x[::-1] / x, [-1e-6, 3, 1e7]),
    "a small difference": (lambda x: (x - 1e5) ** 2, [100000.25, 100001, 99997]),
    "a variance": (lambda x: np.var(x, axis=1), [[1e4, 1e4 + 1, 1e4 + 3], [1e-3, 2e-3, 4e-3]]),
    "the greatest": (lambda x: np.max(x * x * x, axis=1), [[-1e6, -1e-3], [2e5, 1]]),
    "an angle": (lambda x: np.arctan2(x, 1.0), [1e-7, -2e-3, 5]),
    "a product": (lambda x: x @ np.diag([1e-6, 1, 1e6]) @ np.tri(3), [[2e6, 3, 4e-6], [-1e6, 1, 9e-6]]),
    "a product of tensors": (lambda x: x @ x.T, [[1e4, 2e4], [3e-3, -1e-3]]),
}


@pytest.mark.parametrize("name", WIDE)
def test_values_far_apart_are_each_right(name):
    function, values = WIDE[name]
    np.testing.assert_allclose(run(function, values), function(np.array(values, float)), 2e-3)


@pytest.mark.parametrize("name", ["a sigmoid written out", "a variance", "a product"])
def test_floating_point_has_the_same_bits_everywhere(device, name):
    program, sample = compiled(*WIDE[name])
    assert_identical(device, program, [sample])


@pytest.mark.parametrize(("function", "values"), [(np.log, [0.1, 2, 3, 1000]), (np.sinh, [-20, 1e-3, 1, 12])])
def test_a_steep_table_follows_the_exponent(function, values):
    np.testing.assert_allclose(run(lambda x: accel.table(x, function), values), function(values), 2e-3)


def test_a_loop_is_right_over_all_its_steps():
    assert run(lambda x: accel.repeat(20000, lambda v: v + 1, x * 0)[0], [1]).tolist() == [20000]
    decayed = run(lambda x: accel.repeat(40, lambda v: v * 0.75, x)[0], [100.5, -3])
    np.testing.assert_allclose(decayed, np.array([100.5, -3]) * 0.75**40, 2e-3)


@pytest.mark.parametrize("penalty", [-1e4, -1e9, float(np.finfo(np.float32).min), -np.inf])
@pytest.mark.parametrize("spelling", ["added", "chosen", "multiplied out"])
def test_a_mask_costs_no_precision(penalty, spelling):
    scores, keep = np.random.default_rng(0).normal(size=(6, 6)) * 3, np.tri(6)
    x, mask = accel.input("x", (6, 6)), accel.input("keep", (6, 6), Format(1, signed=False))
    masked = {
        "added": lambda: x * (mask >= 0) + np.where(keep, 0, penalty),
        "chosen": lambda: accel.where(mask, x, penalty),
        "multiplied out": lambda: x + (1 - mask) * penalty,
    }[spelling]()
    sample = {"x": scores, "keep": keep}
    program = accel.Graph({"y": accel.layers.softmax(masked)}).compile(sample)
    weights = np.exp(scores) * keep
    assert not any(port.floating for port in program.ports.values())
    np.testing.assert_allclose(
        BoundsSession(program)(**sample)["y"], weights / weights.sum(1)[:, None], atol=1e-3
    )


def test_what_cannot_be_right_is_refused_by_name():
    def lost(x):
        return ((x + 1e13).named("shifted") * 1.1 - 1.1e13).named("difference")

    with pytest.raises(
        PrecisionError, match=r"the output 'y' is only -?\d+ dB .* at (shifted|test_formulas).*--min-snr"
    ):
        run(lost, [1.25, 2.5, -3])
    assert run(lost, [1.25, 2.5, -3], min_snr=-150).shape == (3,)


def test_an_infinite_result_is_refused_by_name():
    with pytest.raises(PrecisionError, match=r"NaN or infinite even in float64.* log at test_formulas"):
        run(lambda x: accel.log(x) + 1, [0, 1, 2])
    assert run(lambda x: accel.where(x > 0, accel.log(x), 0), [0, 1, 4])[2] == pytest.approx(np.log(4), 1e-3)


def test_without_samples_a_format_that_must_be_too_coarse_is_refused():
    x = accel.input("x", 2, Format(16, 8))
    for y in (1 / (1 + accel.exp(-x)), x / (x * x)):
        with pytest.raises(PrecisionError, match=r"test_formulas.py:\d+: .* give it a format"):
            accel.Graph({"y": y}).compile()
    program = accel.Graph({"y": accel.exp(accel.clip(x, -100, 4)) + 1 / x}).compile()
    np.testing.assert_allclose(
        BoundsSession(program)(x=[-2, 3])["y"], [np.exp(-2) - 1 / 2, np.exp(3) + 1 / 3], 1e-3
    )


def test_a_higher_floor_is_met():
    values = np.random.default_rng(0).normal(size=50)
    found = run(lambda x: x * x * x + x, values, min_snr=110)
    np.testing.assert_allclose(found, values**3 + values, 1e-5)


def test_a_stated_format_is_no_fault():
    assert run(lambda x: (x * 1.5).narrow(Format(4)) + 1, [0.2, 2, 100]).tolist() == [1, 4, 8]
    assert run(lambda x: x * 2, [0.2, 3.4], Format(8)).tolist() == [0, 6]


def test_a_state_is_judged_over_one_step():
    x, total = accel.input("x", 3), accel.state("total", np.zeros(3), Format(32, 20))
    graph = accel.Graph(updates={total: total + x * np.array([1e-5, 1, 10])})
    sample = {"x": np.array([50000, 0.5, 0.05])}
    session = BoundsSession(graph.compile([sample] * 3))
    session(**sample)
    np.testing.assert_allclose(session.read("total"), 0.5, 1e-3)


@pytest.mark.parametrize(
    "seeds", [range(60), pytest.param(range(1000, 3000), marks=pytest.mark.full)], ids=str
)
def test_no_seeded_formula_is_wrong_in_silence(seeds):
    outcomes = {seed: outcome(seed) for seed in seeds}
    print(Counter(outcomes.values()))
    assert not [formula(seed)[0].text for seed, each in outcomes.items() if each == "wrong"]
    assert Counter(outcomes.values())["refused"] <= 0.05 * len(seeds)
