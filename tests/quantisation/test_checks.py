"""What is compared with float64."""

import numpy as np
import pytest

import accel
from accel.graph.ring import history
from accel.quantisation.calibration import Calibration
from accel.quantisation.compiling import marked
from accel.quantisation.design import Design
from accel.quantisation.judge import Judge


def ring_decibels(length):
    x = accel.input("x", 64, accel.Format(16, 12))
    frames, updates = history("past", accel.table(x, lambda value: np.sin(9 * value), (-8, 8)), length)
    random = np.random.default_rng(0)
    samples = [{"x": random.integers(-9999, 9999, 64) / 4096} for _ in range(12)]
    calibration = Calibration(marked(accel.Graph({"y": frames[0]}, updates)), samples, None)
    verdict = Judge(calibration, samples, 0.01, 0.0).measure(Design(calibration, {}))
    return next(each.whole for each in verdict.findings if each.check.name == "the state 'past.ring'")


def test_a_rings_older_frames_do_not_hide_the_error_in_its_newest():
    """Segments of 1/16 leave this sine an error of about 3%."""
    assert ring_decibels(10) == pytest.approx(ring_decibels(2)) == pytest.approx(31, abs=1)
