"""A program whose narrow images are turned computes what it did."""

from dataclasses import replace

import numpy as np
import pytest

import accel
from accel.compiler.image import compile_program
from accel.compiler.turning import turned
from accel.engine.config import PRESETS
from accel.host.crosscheck import first_difference
from accel.host.devices.reference import NumpySession
from accel.ir.program import Loop, kernels
from accel.ir.validate import validate
from accel.timing import predict
from tests.support.checks import BoundsSession, assert_identical, outcomes
from tests.support.engines import SMALL_PACKED
from tests.support.graphs import Case, Recipe


def separable_network(size, channels=8, stride=1, seed=0):
    random = np.random.default_rng(seed)
    y = x = accel.input("x", (1, *size), accel.Format(8))
    for shape, settings in [
        ((channels, 1, 4, 3), {"stride": stride, "padding": [(2, 1), (0, 2)]}),
        ((channels, 1, 3, 3), {"groups": channels, "padding": 1}),
        ((channels, channels, 1, 1), {}),
        ((channels, 1, 3, 3), {"groups": channels, "padding": 1}),
    ]:
        weights = random.integers(-99, 99, shape) / 512
        y = accel.layers.conv(y, weights, bits=8, **settings).narrow(accel.Format(8))
    return accel.Graph({"y": y.sum((1, 2))}).compile(), {"x": random.integers(-128, 128, x.shape)}


def assert_turning_keeps_results(program, samples):
    """Returns whether any image was turned."""
    changes = turned([kernel for kernel, _ in kernels(program.steps)], 16)

    def changed(steps):
        return tuple(
            replace(step, body=changed(step.body)) if isinstance(step, Loop) else changes.get(step, step)
            for step in steps
        )

    if changes:
        other = replace(program, steps=changed(program.steps))
        validate(other)
        for before, after in zip(
            outcomes(NumpySession(program), samples), outcomes(BoundsSession(other), samples)
        ):
            assert first_difference({"before": before, "after": after}) is None
    return bool(changes)


@pytest.mark.parametrize(("size", "stride"), [((24, 3), 1), ((41, 7), 2), ((30, 2), 1)])
def test_borders_and_strides_follow(size, stride, devices):
    program, sample = separable_network(size, stride=stride)
    assert assert_turning_keeps_results(program, [sample])
    assert_identical(devices("rtl", SMALL_PACKED), program, [sample])


def test_random_graphs_keep_their_results():
    cases = (Case(Recipe.random(seed)) for seed in range(100))
    assert sum(assert_turning_keeps_results(case.program, case.samples) for case in cases) > 2


def test_a_tall_image_takes_about_as_long_as_a_wide_one():
    tall, wide = (
        predict(compile_program(separable_network(size, 64)[0], PRESETS["edge"])).cycles
        for size in ((48, 4), (4, 48))
    )
    assert tall < 1.15 * wide
