from collections import Counter

import pytest
from amaranth.hdl import Fragment, Shape

from accel.engine.config import PRESETS
from accel.hdl import synthesis
from accel.hdl.engine import Engine
from accel.hdl.synthesis import FAMILIES, RESOURCES
from accel.ram_cells import mapped
from accel.reports.resources import predict_blocks, predict_resources
from accel.reports.resources.memories import rams
from tests.support.engines import SMALL_PACKED, random_engine


def memories_of(fragment):
    for inner, _, _ in fragment.subfragments:
        if data := getattr(inner, "_data", None):
            yield Shape.cast(data.shape).width, data.depth
        yield from memories_of(inner)


@pytest.mark.parametrize("config", [PRESETS["tiny"], SMALL_PACKED, random_engine(1), random_engine(2)])
def test_the_memories_listed_are_those_of_the_hardware(config):
    listed = Counter()
    for ram in rams(config):
        listed[ram.width, ram.depth] += ram.copies
    assert listed == Counter(memories_of(Fragment.get(Engine(config), None)))


@pytest.mark.parametrize(
    ("width", "depth", "blocks"),
    [
        (16, 1024, {"ecp5": 1, "xc7": 1, "xcup": 1, "cyclonev": 2}),
        (16, 4096, {"ecp5": 4, "xc7": 4, "xcup": 4, "cyclonev": 8}),
        (42, 800, {"ecp5": 3, "xc7": 3, "xcup": 3, "cyclonev": 5}),
        (1, 8192, {"ecp5": 1, "xc7": 1, "xcup": 1, "cyclonev": 1}),
    ],
)
def test_blocks_follow_the_shapes_in_the_data_sheets(width, depth, blocks):
    assert {family: mapped(width, depth, family, "block").block_rams for family in FAMILIES} == blocks


def test_the_model_speaks_of_what_synthesis_does():
    assert all(predict_resources(PRESETS["tiny"], family)["luts"] for family in FAMILIES)
    blocks = {name.rpartition(".")[2] for name in synthesis.BLOCKS}
    assert set(predict_blocks(PRESETS["tiny"], "ecp5")) == blocks | {"top"}


@pytest.mark.full
@pytest.mark.parametrize("family", FAMILIES)
def test_an_engine_outside_the_fit_against_yosys(family):
    config = PRESETS["tiny"].replace(rows=8, columns=8, lanes=4, a_words=9000, b_words=3000, queue_words=64)
    blocks, predicted = synthesis.synthesise(config, family).values(), predict_resources(config, family)
    real = {name: sum(block[name] for block in blocks) for name in RESOURCES}
    assert predicted["luts"] == pytest.approx(real["luts"], rel=0.1)
    for name in ("dsps", "block_rams", "memory_bits"):
        assert predicted[name] == real[name], name
