"""What a calibrated program refuses at run time, and what commands refuse to make up."""

import numpy as np
import pytest

import accel
from accel import InputError


def session_of(function, samples):
    graph = accel.Graph({"y": function(accel.input("x", samples.shape[1:]))})
    return accel.open_device("numpy").load(graph.compile([{"x": each} for each in samples]))


@pytest.fixture
def pixels():
    return np.random.default_rng(0).uniform(0, 255, (8, 20, 20))


@pytest.mark.parametrize("value", [10, np.inf])
def test_an_input_that_would_be_clipped(value):
    session = session_of(lambda x: 2 * x, np.array([[0.5, 1.0]]))
    with pytest.raises(InputError, match=f"runs from 0.5 to {value}, but the program was made for 0.5 to 1"):
        session(x=[0.5, value])
    session.saturate = True
    assert session(x=[0.5, value])["y"][1] == pytest.approx(8, 1e-3)


def test_an_input_in_other_units(pixels):
    with pytest.raises(InputError, match=r"runs from 0.0\d* to 0.99\d*, but .* 254.\d*, so rounding"):
        session_of(lambda x: x * 3, pixels)(x=pixels[0] / 255)


def test_dark_frames_and_a_few_clipped_values_pass(pixels):
    session, hot = session_of(lambda x: x * 3, pixels), pixels[0].copy()
    hot[0, :3] = 1e6
    assert not session(x=np.zeros((20, 20)))["y"].any()
    assert session(x=np.eye(20))["y"].sum() == 60
    np.testing.assert_allclose(session(x=hot)["y"][1:], 3 * hot[1:], atol=0.05)
    assert session.saturations == 3


def test_saturation_far_beyond_calibration(pixels):
    session = session_of(lambda x: (x[1:] - x[:-1]).narrow() * 1.5, 100 + pixels / 50)
    with pytest.raises(InputError, match=r"values saturated in 1 run.*--saturate"):
        session(x=pixels[0])


def test_a_stored_program_keeps_its_guards_and_its_floating_ports(tmp_path):
    graph, sample = accel.Graph({"y": accel.exp(accel.input("x", 3))}), {"x": np.array([-50.0, 0.5, 50])}
    before = graph.compile(sample)
    accel.save_program(tmp_path / "p.accel", before)
    after = accel.load_program(tmp_path / "p.accel")
    assert after.ports["y"].floating
    assert (after.ports["x"].calibrated, after.most_saturations) == (before.ports["x"].calibrated, 0)
    np.testing.assert_allclose(
        accel.open_device("numpy").load(after)(**sample)["y"], np.exp(sample["x"]), 1e-3
    )


def test_a_primitive_with_false_bounds():
    gap = accel.Primitive("gap", lambda a, b: np.abs(a - b), lambda a, b: (0, a[1]), "abs_diff({0}, {1})")
    x = accel.input("x", 4, accel.Format(8))
    with pytest.raises(
        accel.GraphError, match=r"'gap' gives \d+ for -?\d+ and -?\d+, but its bounds claim 0 to 127"
    ):
        accel.Graph({"y": accel.apply(gap, x, x[::-1])}).compile()
