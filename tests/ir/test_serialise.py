import json
from pathlib import Path

import numpy as np
import pytest

import accel
from accel import Format, store
from accel.ir.serialise import decode, encode
from tests.support.graphs import Case, Recipe


def results(program, samples):
    with accel.open_device("numpy").load(program) as session:
        outputs = [{name: y.tolist() for name, y in session(**sample).items()} for sample in samples]
        return outputs, session.saturations


@pytest.mark.parametrize("seed", range(60))
def test_random_programs_come_back_the_same(seed, tmp_path):
    case = Case(Recipe.random(seed))
    accel.save_program(tmp_path / "p.accel", case.program)
    assert results(accel.load_program(tmp_path / "p.accel"), case.samples) == results(
        case.program, case.samples
    )


def described():
    """A program with a contraction, a table, a border, a gather, a scatter, a loop and a state."""
    x, total = accel.input("x", (4, 5), Format(8, 4)), accel.state("total", np.zeros(3), Format(16))
    y = accel.tanh(accel.windows(accel.pad(x, [(1, 1)]), (3,)) @ np.array([0.5, -1.0, 0.25]))
    index = accel.floor(abs(x[0]))
    (z,) = accel.repeat(2, lambda v: v * 0.5 + y.T[index].T, y, formats=[Format(16, 12)])
    graph = accel.Graph({"z": accel.concatenate([z, y])}, {total: total + accel.scatter_add(3, index, 1)})
    description, arrays = encode(graph.compile())
    return json.loads(json.dumps(description)), arrays


def test_a_file_of_the_first_format_gives_its_results_for_ever():
    """The file holds the program above. It must never be written again."""
    program = accel.load_program(Path(__file__).with_name("format1.accel"))
    session = accel.open_device("numpy").load(program)
    session(x=np.arange(20).reshape(4, 5) / 4 - 2)
    assert session.download("total").tolist() == [0, 4, 1]
    assert store.digest({"z": session.download("z")})[:16] == "160be61a6331b8f3"


def leaves(item):
    """Each (container, key) that holds a plain value."""
    for key, value in item.items() if isinstance(item, dict) else enumerate(item):
        yield from leaves(value) if isinstance(value, dict | list) else [(item, key)]


def test_a_changed_description_is_refused_or_safe():
    """NumPy refuses a view that leaves its array, and the ranges are checked here."""
    description, arrays = described()
    sample, refused, tried = np.random.default_rng(0).integers(-128, 128, (4, 5)), 0, 0
    for container, key in leaves(description):
        old = container[key]
        for new in (old + 1, old - 1, -old * 9, 1 << 40) if type(old) is int else (None, "max", not old):
            container[key], tried = new, tried + 1
            try:
                program = decode(description, arrays)
            except accel.InputError:
                refused += 1
                continue
            session = accel.open_device("numpy").load(program)
            for name in program.named("input"):
                session.upload(name, sample)
            session.run(2)
            for buffer, values in session._interpreter.arrays.items():
                assert min(buffer.low, 0) <= values.min() and values.max() <= max(buffer.high, 0)
        container[key] = old
    assert tried / 2 < refused < tried


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d["steps"][0]["stores"][0]["view"].update(offset=9), "leaves the buffer"),
        (lambda d: d["steps"][0]["stores"][0]["view"].update(strides=[0, 1]), "an element twice"),
        (lambda d: d["steps"].pop(1), "before it is written|is not written"),
        (lambda d: next(e for e in d["expressions"] if "reduce" in e).update(bounds=[-9, 9]), "stated range"),
    ],
)
def test_faults_are_named(change, message, tmp_path):
    description, arrays = described()
    change(description)
    store.save(tmp_path / "p.accel", store.Stored("program", description, arrays))
    with pytest.raises(accel.InputError, match=rf"p\.accel: its program is invalid: .*({message})"):
        accel.load_program(tmp_path / "p.accel")
