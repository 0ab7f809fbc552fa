"""A program whose temporaries are rewritten computes what it did, whether or not the change gains."""

import math
from dataclasses import replace

import numpy as np
import pytest

import accel
from accel import learn
from accel.compiler.image import compile_program
from accel.compiler.planning import REWRITES
from accel.compiler.rewrites.forms import Forms
from accel.compiler.rewrites.forwarding import forwardings
from accel.compiler.rewrites.inlining import inlinings
from accel.compiler.rewrites.layouts import batches_channels_last, channels_last, deinterleavings, turnings
from accel.compiler.rewrites.narrowing import narrowings
from accel.compiler.rewrites.precomputing import precomputations
from accel.compiler.rewrites.repeats import repeated_sums, second_copies
from accel.engine.config import PRESETS
from accel.host.crosscheck import first_difference
from accel.host.devices.reference import NumpySession
from accel.ir.program import Loop
from accel.ir.validate import validate
from accel.learning.step import TrainingStep
from accel.timing import predict
from tests.support.checks import BoundsSession, assert_identical, outcomes
from tests.support.engines import SMALL_PACKED, TRANSPOSING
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


def rewritten(program, rules):
    """The program with every change that the rules propose, and how many those were."""
    forms, count = Forms(program.steps), 0
    for rule in rules:
        for change in rule(forms, PRESETS["edge"].replace(local_bytes=0)):
            forms.apply(change)
            count += bool(change)

    def changed(steps):
        new = (
            replace(step, body=changed(step.body)) if isinstance(step, Loop) else forms.of[step]
            for step in steps
        )
        return tuple(filter(None, new))

    return replace(program, steps=changed(program.steps)), count


def changes_that_keep_results(program, samples, *rules):
    other, count = rewritten(program, rules)
    if count:
        if forwardings not in rules:
            validate(other)
        for before, after in zip(
            outcomes(NumpySession(program), samples), outcomes(BoundsSession(other), samples)
        ):
            assert first_difference({"before": before, "after": after}) is None
    return count


def bytes_of(random, **shapes):
    inputs = [accel.input(name, shape, accel.Format(8)) for name, shape in shapes.items()]
    return *inputs, {name: random.integers(-128, 128, shape) for name, shape in shapes.items()}


def convolved(random, x, filters, size=3):
    weights = random.integers(-99, 99, (filters, x.shape[0], size, size)) / 512
    return accel.layers.conv(x, weights, bits=8, padding=size // 2).narrow(accel.Format(8))


def interleaved_picture(random):
    x, sample = bytes_of(random, x=(20, 17, 3))
    return convolved(random, x.transpose(2, 0, 1), 4), sample


def small_image(random):
    x, sample = bytes_of(random, x=(5, 7, 7))
    return convolved(random, convolved(random, x, 32, 1), 3), sample


def widened_scores(random):
    x, keys, sample = bytes_of(random, x=(24, 9), keys=(9, 40))
    scores = ((x @ keys) / 256).narrow(accel.Format(8)) * 18781 - 75124
    return scores - scores.max(1, keepdims=True), sample


def padded_concatenation(random):
    x, sample = bytes_of(random, x=(2, 9, 12))
    skip = convolved(random, x, 3)
    return convolved(random, accel.concatenate([skip, convolved(random, skip, 2, 1)], 0), 2), sample


def picked_rows(random):
    x, sample = bytes_of(random, x=(3, 6, 10))
    return x.take(np.array([0, 0, 1, 3, 2, 5, 5]), 1) * 3, sample


@pytest.mark.parametrize(
    ("rule", "network"),
    [
        (deinterleavings, interleaved_picture),
        (channels_last, small_image),
        (narrowings, widened_scores),
        (forwardings, padded_concatenation),
        (precomputations, picked_rows),
    ],
)
def test_a_rule_finds_its_case(rule, network, devices):
    y, sample = network(np.random.default_rng(0))
    program = accel.Graph({"y": y}).compile()
    assert changes_that_keep_results(program, [sample], rule)
    assert_identical(devices("rtl", SMALL_PACKED), rewritten(program, [rule])[0], [sample])


def residual_step(size, channels, stride, batch=2):
    """A training step through a block whose shortcut has a stride too, and a sample for it."""
    random = np.random.default_rng(0)

    def network(x, scope):
        x = accel.relu(scope.conv(x, channels, 3, padding=1))
        y = accel.relu(scope.conv(x, channels, 3, stride=stride, padding=1))
        y = accel.relu(scope.conv(y, channels, 3, padding=1) + scope.conv(x, channels, 1, stride=stride))
        return scope.dense(y.mean((2, 3)), 3)

    sample = {"x": random.normal(size=(batch, 2, *size)), "y": random.normal(size=(batch, 3)), "share": 1}
    inputs = (accel.input(name, sample[name].shape, accel.Format(16, 12)) for name in "xy")
    step = TrainingStep(network, *inputs, learn.squared_error, learn.SGD(0.01))
    step.calibrate(sample)
    return step.program(), sample


BACKWARD_RULES = (inlinings, batches_channels_last, second_copies, repeated_sums)


@pytest.mark.parametrize("rule", BACKWARD_RULES)
def test_a_rule_finds_its_case_in_a_training_step(rule):
    program, sample = residual_step((4, 6), 12, 2)
    assert changes_that_keep_results(program, [sample] * 2, rule)


@pytest.mark.parametrize(
    "shape",
    [
        ((4, 6), 12, 2),
        *(
            pytest.param(each, marks=pytest.mark.full)
            for each in [((7, 5), 13, 2), ((9, 6), 16, 3), ((6, 6), 12, 1), ((12, 8), 20, 2, 5)]
        ),
    ],
    ids=str,
)
def test_a_training_step_runs_with_its_channels_last(shape, devices):
    program, sample = residual_step(*shape)
    assert changes_that_keep_results(program, [sample] * 2, *REWRITES)
    assert_identical(devices("rtl", SMALL_PACKED), rewritten(program, BACKWARD_RULES)[0], [sample])


@pytest.mark.full
@pytest.mark.parametrize("name", TRANSPOSING)
def test_random_training_steps_on_random_engines(name, devices):
    device, random = devices("rtl", TRANSPOSING[name]), np.random.default_rng(list(TRANSPOSING).index(name))
    for _ in range(5):
        height, width, channels, stride, batch = random.integers(
            (3, 3, 12, 1, 1), (11, 11, 25, 4, 4)
        ).tolist()
        program, sample = residual_step((height, width), channels, stride, batch)
        for each in (program, rewritten(program, BACKWARD_RULES)[0]):
            assert_identical(device, each, [sample] * 2)


def test_a_product_keeps_its_cycles_when_a_map_takes_it_over(monkeypatch):
    monkeypatch.setattr("accel.compiler.planning.REWRITES", {inlinings: math.inf})
    program, _ = residual_step((4, 6), 12, 2)
    image = compile_program(program, PRESETS["zynq7020"])
    assert image.schedule["rewrites"]["inlinings"]
    for kernel, causes in zip(program.steps, predict(image).causes):
        assert causes.sum() or not kernel.macs


@pytest.mark.full
def test_a_strided_training_step_gains_from_stores_that_transpose():
    program, _ = residual_step((16, 16), 16, 2, batch=4)
    engines = PRESETS["zynq7020"], PRESETS["zynq7020"].replace(transfer_bits=16)
    with_them, without = (predict(compile_program(program, engine)).cycles for engine in engines)
    assert with_them < 0.9 * without


@pytest.mark.parametrize(("size", "stride"), [((24, 3), 1), ((41, 7), 2), ((30, 2), 1)])
def test_borders_and_strides_follow_a_turn(size, stride, devices):
    program, sample = separable_network(size, stride=stride)
    assert changes_that_keep_results(program, [sample], turnings)
    assert_identical(devices("rtl", SMALL_PACKED), program, [sample])


def test_random_graphs_keep_their_results():
    cases = (Case(Recipe.random(seed)) for seed in range(100))
    assert sum(changes_that_keep_results(case.program, case.samples, *REWRITES) for case in cases) > 10


def test_a_tall_image_takes_about_as_long_as_a_wide_one():
    tall, wide = (
        predict(compile_program(separable_network(size, 64)[0], PRESETS["edge"])).cycles
        for size in ((48, 4), (4, 48))
    )
    assert tall < 1.15 * wide
