"""A user's own primitive, from the graph to the lanes."""

import dataclasses
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

import accel
from accel import Format, InputError
from accel.compiler.image import compile_program
from accel.engine.commands import fingerprint
from accel.engine.disassemble import disassemble
from accel.hdl.verilog import design_hash
from accel.ir.serialise import encode
from accel.sim.board.window import SimulatedWindow
from tests.support.checks import assert_identical
from tests.support.graphs import check_seeds

EXAMPLE = Path(__file__).parents[2] / "examples" / "lane_primitive.py"
TINY = accel.load_engine("tiny")


def _bounds(a, b):
    return (a[0] >> 1) - b[1], (a[1] >> 1) - b[0]


LOPSIDED = accel.Primitive(
    "lopsided", lambda a, b: (a >> 1) - b, _bounds, "({0} >> 1) - {1}", lambda a, b, _: (a >> 1) - b
)
X = accel.input("x", (5, 9), Format(16, 6))
GRAPH = accel.Graph(
    {
        "y": accel.apply(LOPSIDED, X, X[0], fraction=2),
        "drained": accel.apply(LOPSIDED, 3, X @ X.T),
        "summed": accel.apply(LOPSIDED, X * 3, -2).sum(1),
    }
)
SAMPLE = {"x": np.random.default_rng(0).integers(-3000, 3000, X.shape) / 64}


@pytest.mark.parametrize("backend", ["numpy", "cpu", "opencl", pytest.param("rtl", marks=pytest.mark.full)])
def test_it_keeps_its_meaning(backend, devices):
    quarters = np.floor(SAMPLE["x"] * 4 + 0.5)
    expected = GRAPH.evaluate(SAMPLE)
    np.testing.assert_array_equal(expected["y"], (quarters // 2 - quarters[0]) / 4)
    with devices(backend, TINY.with_primitives(LOPSIDED)).load(GRAPH.compile()) as session:
        np.testing.assert_equal(session(**SAMPLE), expected)


@pytest.mark.full
def test_an_engine_with_many_still_runs_everything_else(devices):
    others = [dataclasses.replace(LOPSIDED, name=f"spare{place}") for place in range(3)]
    device = devices("rtl", TINY.with_primitives(*others, LOPSIDED))
    assert_identical(device, GRAPH.compile(), [SAMPLE])
    check_seeds(range(30), lambda case: assert_identical(device, case.program, case.samples))


@pytest.mark.full
def test_a_board_that_has_it_is_opened_with_its_engine(devices, tmp_path):
    engine = TINY.with_primitives(LOPSIDED)
    devices("rtl", engine)
    with SimulatedWindow(engine, tmp_path / "bar"):
        backend = f"mmap:{tmp_path}/bar,address=0"
        with pytest.raises(InputError, match="give the result as `engine`"):
            accel.open_device(backend)
        with accel.open_device(backend, engine=engine) as device:
            assert_identical(device, GRAPH.compile(), [SAMPLE])


def test_its_logic_is_in_the_fingerprint_and_the_design_hash():
    changed = dataclasses.replace(LOPSIDED, amaranth=lambda a, b, _: (a >> 2) - b)
    engines = [TINY, TINY.with_primitives(changed), TINY.with_primitives(LOPSIDED)]
    assert len({*map(fingerprint, engines)}) == len({*map(design_hash, engines)}) == 3
    assert engines[2] == TINY.with_primitives(LOPSIDED) and engines[2].with_primitives() == TINY


def test_it_is_disassembled_by_name():
    engine = TINY.with_primitives(LOPSIDED)
    assert "primitive=lopsided" in " ".join(
        disassemble(engine, compile_program(GRAPH.compile(), engine).code)
    )


def test_it_belongs_to_its_engine_and_not_to_the_process():
    engine = TINY.with_primitives(LOPSIDED)
    assert engine.replace(tables=2).alu[-1] is dataclasses.replace(engine, tables=2).alu[-1] is LOPSIDED
    with pytest.raises(InputError, match="has additions of its own"):
        compile_program(GRAPH.compile(), TINY.replace(extension=engine.extension))
    # The same logic under the same name, but another object: each engine keeps its own.
    twin = dataclasses.replace(LOPSIDED)
    assert TINY.with_primitives(twin).alu[-1] is twin and engine.alu[-1] is LOPSIDED


def test_workers_try_other_engines_with_it():
    program, engine = GRAPH.compile(), TINY.with_primitives(LOPSIDED)
    here, forked = (accel.performance_report(program, engine, workers=count) for count in (0, 1))
    assert here["changes"] and here["changes"] == forked["changes"]


def test_mistakes_are_named():
    with pytest.raises(InputError, match="no primitive 'lopsided'; add it with `with_primitives`"):
        compile_program(GRAPH.compile(), TINY)
    with pytest.raises(InputError, match="has additions of its own"):
        fingerprint(TINY.replace(extension=2))
    with pytest.raises(InputError, match="a name of its own"):
        TINY.with_primitives(dataclasses.replace(LOPSIDED, name="Add"))
    with pytest.raises(InputError, match="needs an `amaranth` form"):
        TINY.with_primitives(dataclasses.replace(LOPSIDED, amaranth=None))
    with pytest.raises(InputError, match="a file cannot hold the code of the primitive 'lopsided'"):
        encode(GRAPH.compile())


@pytest.mark.full
def test_the_example_saves_cycles(monkeypatch, capsys, devices):
    devices("rtl"), devices("opencl")
    monkeypatch.setattr(sys, "argv", [str(EXAMPLE), "--no-area"])
    runpy.run_path(str(EXAMPLE), run_name="__main__")
    stock, extended = (
        int(line.split()[-2].replace(",", "")) for line in capsys.readouterr().out.splitlines()
    )
    assert extended < 0.85 * stock
