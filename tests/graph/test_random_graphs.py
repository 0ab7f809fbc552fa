"""Random graphs mean what they say, and give the same bits on every backend."""

import pytest

from tests.support.checks import assert_identical, assert_meaning
from tests.support.engines import SMALL_PACKED, TRANSPOSING, UNEVEN, random_engine
from tests.support.graphs import Case, Recipe, check_seeds
from tests.support.operations import FAMILIES

full = pytest.mark.full


@pytest.mark.parametrize("seeds", [range(200), pytest.param(range(200, 6000), marks=full)], ids=str)
def test_programs_keep_their_meaning_and_their_bounds(seeds):
    check_seeds(seeds, assert_meaning)


@pytest.mark.parametrize(
    ("backend", "engine", "seeds"),
    [
        ("cpu", None, range(6)),
        ("opencl", None, range(3)),
        ("rtl", "tiny", range(150)),
        pytest.param("rtl", SMALL_PACKED, range(1000, 1060), id="rtl-packed"),
        pytest.param("rtl", UNEVEN, range(1100, 1200), id="rtl-uneven", marks=full),
        pytest.param("cpu", None, range(6, 300), marks=full),
        pytest.param("opencl", None, range(3, 300), marks=full),
        pytest.param("rtl", "tiny", range(150, 1000), marks=full),
        *(
            pytest.param("rtl", name, range(300), marks=full)
            for name in ("de2i150", "ulx3s", "large", "edge", "zynq7020")
        ),
        *(pytest.param("rtl", n, range(1000 * n, 1000 * n + 150), marks=full) for n in range(1, 10)),
        *(pytest.param("rtl", each, range(150), id=name, marks=full) for name, each in TRANSPOSING.items()),
    ],
    ids=str,
)
def test_backends_agree(backend, engine, seeds, devices):
    device = devices(backend, random_engine(engine) if isinstance(engine, int) else engine)
    check_seeds(seeds, lambda case: assert_identical(device, case.program, case.samples))


@pytest.mark.parametrize(
    ("engine", "seeds"),
    [("tiny", range(8)), *(pytest.param(name, range(8, 200), marks=full) for name in ("tiny", "de2i150"))],
    ids=str,
)
def test_larger_graphs_cut_into_short_stretches(engine, seeds, devices, monkeypatch):
    """Only very long programs are cut by themselves, and then at any block of a kernel or a loop."""
    monkeypatch.setattr("accel.compiler.image.LONGEST_BASIC_BLOCK", 300)
    device = devices("rtl", engine)
    check_seeds(seeds, lambda case: assert_identical(device, case.program, case.samples), scale=4)


def test_the_default_seeds_use_every_operation():
    used = {name for seed in range(150) for name, _ in Recipe.random(seed).steps}
    assert used == {name for family in FAMILIES.values() for name in family}


def test_a_failure_is_shrunk_to_its_cause():
    def has_no_states(case):
        assert not case.graph.states

    with pytest.raises(AssertionError, match=r"Recipe\(steps=\(\('(ring|updated_state)', \d+\),\)"):
        check_seeds([seed for seed in range(30) if len(Case(Recipe.random(seed)).tape) > 9], has_no_states)
