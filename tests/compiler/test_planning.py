"""A schedule is plain data, and all that stands between a program and its commands."""

import copy
import json
import random

import pytest

import accel
from accel.compiler.image import compile_program
from accel.engine.config import PRESETS
from accel.errors import InputError
from accel.timing import predict
from tests.support.engines import SMALL_PACKED
from tests.support.fuzzing import damage_values
from tests.support.graphs import Case, Recipe

TINY = PRESETS["tiny"]


def convolution():
    return accel.load_target("conv:cin=6,cout=8,size=20,kernel=3,stride=1").program


@pytest.mark.parametrize("config", [TINY, SMALL_PACKED], ids=["tiny", "packed"])
def test_a_stored_schedule_gives_the_same_commands(config):
    for program in (convolution(), *(Case(Recipe.random(seed)).program for seed in range(15))):
        image = compile_program(program, config)
        stored = json.loads(json.dumps(image.schedule))
        assert stored == image.schedule
        assert compile_program(program, config, stored).contents == image.contents


def test_a_changed_decision_is_followed():
    image = compile_program(convolution(), TINY)
    schedule = copy.deepcopy(image.schedule)
    (decisions,) = schedule["kernels"][-1]["parts"]
    assert decisions["kind"] == "array"
    decisions["columns_outer"] = not decisions["columns_outer"]
    other = compile_program(convolution(), TINY, schedule)
    assert other.tilings[-1][0].columns_outer != image.tilings[-1][0].columns_outer
    assert predict(other).cycles > 0


def test_a_schedule_for_larger_buffers_is_refused():
    schedule = compile_program(convolution(), PRESETS["large"]).schedule
    with pytest.raises(InputError, match="does not suit the kernel 'conv' on this engine"):
        compile_program(convolution(), TINY, schedule)


def test_a_damaged_schedule_is_refused_or_followed():
    program, refused = convolution(), 0
    schedule = compile_program(program, TINY).schedule
    for seed in range(60):
        damaged = copy.deepcopy(schedule)
        damage_values(damaged, random.Random(seed))
        try:
            assert compile_program(program, TINY, damaged).schedule == damaged
        except InputError:
            refused += 1
    assert refused > 40
