"""The timing model's parts, against slow and plain ways to the same figures."""

import itertools
import math
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import accel
from accel.compiler.image import compile_program
from accel.engine.commands import NARROW, NARROW_SLOTS, Unit
from accel.engine.config import PRESETS
from accel.engine.disassemble import decode
from accel.timing import MemoryModel, predict
from accel.timing.alignment import offset_alignments
from accel.timing.blocks import BasicBlock
from accel.timing.bursts import ROW_CYCLES, bursts
from accel.timing.trace import covered
from accel.timing.usage import buffer_words
from tests.support.engines import random_engine


def compiled(name, config=PRESETS["tiny"]):
    return compile_program(accel.load_target(name).program, config)


@pytest.mark.parametrize("preset", ["tiny", "large"])
def test_columns_hold_the_fields_that_the_disassembler_reads(preset):
    image = compiled("isa-step:inputs=24,units=16,batch=40", PRESETS[preset])
    listed = list(decode(image.config, image.code))
    for unit, commands in zip(Unit, BasicBlock(image.config, image.code).units):
        own = [each for each in listed if each.kind is unit]
        assert commands.positions.tolist() == [each.position for each in own]
        for name in commands.descriptor.fields:
            assert commands.field(name).tolist() == [each.fields[name] for each in own], name


def walked(config, fields):
    """A transfer's bursts as (words, beats), element by element."""
    slots = NARROW_SLOTS if fields.get("memory") in NARROW else config.port_elements
    address, previous = fields["address"], None
    for turn in itertools.product(*(range(fields[f"count{level}"] + 1) for level in (2, 1, 0))):
        if previous:
            address += fields[f"address_step{2 - np.flatnonzero(np.subtract(turn, previous))[0]}"]
        previous = turn
        deals = fields.get("pitch", 1) % 2 == 0
        start = address - deals * (address % (2 * fields["stride"] or 1))
        words = [
            (start + place * fields["stride"]) // config.port_bytes for place in range(fields["length"] + 1)
        ]
        for _, burst in itertools.groupby(words, lambda word: word // config.max_burst):
            elements = [len(list(same)) for _, same in itertools.groupby(burst)]
            beats = sum(math.ceil(count / slots) for count in elements)
            yield len(elements), max(beats, ROW_CYCLES) if len(words) == sum(elements) else beats


@pytest.mark.parametrize("preset", ["tiny", "de2i150", "large"])
@pytest.mark.parametrize("name", ["conv:size=45,bits=8", "matmul:m=21,n=75,k=33"])
def test_bursts_are_those_of_a_walk_over_every_element(name, preset):
    image = compiled(name, PRESETS[preset])
    basic_block, traffic = BasicBlock(image.config, image.code), predict(image).traffic.sum(0)
    for place, unit in enumerate((Unit.LOAD, Unit.STORE)):
        found = bursts(image.config, basic_block.units[unit], slice(None), storing=unit is Unit.STORE)
        own = [each.fields for each in decode(image.config, image.code) if each.kind is unit]
        expected = [burst for fields in own for burst in walked(image.config, fields)]
        assert [(burst.words, burst.beats) for burst in found] == expected
        assert traffic[place] == pytest.approx(
            sum(words for words, _ in expected) * image.config.port_bytes, rel=0.05
        )


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 40)), max_size=8))
def test_covered_time_is_that_of_a_set_of_cycles(intervals):
    cycles = {cycle for start, end in intervals for cycle in range(start, end)}
    expected = [sum(cycle < time for cycle in cycles) for time in range(45)]
    assert covered(np.array(intervals, float).reshape(-1, 2), np.arange(45)).tolist() == expected


@pytest.mark.parametrize("name", ["matmul:m=90,n=110,k=200", "conv:cin=4,cout=9,size=80,kernel=3,stride=1"])
def test_sampling_agrees_with_playing_everything(name):
    image = compiled(name)
    whole, sampled = predict(image, effort=math.inf), predict(image, effort=4000)
    assert whole.played == pytest.approx(1) and sampled.played < 0.5
    assert sampled.cycles == pytest.approx(whole.cycles, rel=0.01)
    assert (sampled.traffic == whole.traffic).all()


@pytest.mark.parametrize("seed", range(6))
def test_figures_are_consistent_on_any_engine(seed):
    config = random_engine(seed)
    image = compiled("isa-step:inputs=20,units=12,batch=24", config)
    for prediction in (predict(image), predict(image, effort=1)):
        assert (prediction.causes >= 0).all()
        assert prediction.timeline.mean(0) * prediction.cycles == pytest.approx(
            prediction.busy.sum(0), rel=0.02
        )
        assert prediction.traffic.sum() / config.port_bytes < prediction.cycles
        assert (prediction.buffers <= list(buffer_words(config).values())).all()


def test_a_slow_memory_sets_the_pace():
    image = compiled("add:size=64")
    slow = predict(image, MemoryModel(words_per_cycle=0.25))
    assert slow.cycles == pytest.approx(4 * slow.traffic.sum() / image.config.port_bytes, rel=0.03)


def test_a_small_product_uses_only_its_own_words_of_the_buffers():
    prediction = predict(compiled("matmul:m=16,n=16,k=40", PRESETS["large"]))
    used = dict(zip(buffer_words(PRESETS["large"]), prediction.buffers[0]))
    assert 16 * 40 <= min(used["a"], used["b"]) <= max(used["a"], used["b"]) <= 17 * 40
    assert (used["x"], used["out"]) == (0, 16 * 16) and used["sum"] <= 16 * 16


@pytest.mark.parametrize(("width", "bits", "alignment"), [(24, 8, 8), (24, 16, 16), (7, 16, 2), (7, 8, 1)])
def test_rows_of_a_table_give_the_alignment_of_a_gather(width, bits, alignment):
    table = accel.input("table", (9, width), accel.Format(bits))
    program = accel.Graph({"y": table.take(accel.input("index", (5,), accel.Format(16)))}).compile()
    assert offset_alignments(program)[-1] == alignment


def test_a_loop_costs_the_model_only_one_turn():
    def cycles(count):
        x = accel.input("x", (8, 8), accel.Format(16, 12))
        last = accel.repeat(count, lambda state: accel.tanh(state + x), x, formats=[accel.Format(16, 12)])[0]
        return predict(compile_program(accel.Graph({"y": last}).compile(), PRESETS["tiny"])).cycles

    assert cycles(10_000_002) - cycles(2) == pytest.approx(10_000_000 * (cycles(3) - cycles(2)), rel=0.01)


def test_a_1080p_layer_does_not_run_the_model_out_of_memory():
    image = accel.input("image", (1, 1080, 1920), accel.Format(8))
    weights = accel.constant(np.random.default_rng(0).normal(size=(6, 1, 6, 6))).narrow()
    sums = accel.einsum("fcij,cyxij->fyx", weights, accel.windows(image, (6, 6), stride=2))
    program = accel.Graph({"y": sums.narrow()}).compile()
    compiled_layer = compile_program(program, PRESETS["de2i150"])
    tracemalloc.start()
    prediction = predict(compiled_layer)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert prediction.cycles > program.macs / 128
    assert peak < 64 << 20
