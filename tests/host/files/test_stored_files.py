"""A file of each format from the first release. Every later one must open them, so none is written again.

`tests/ir` and `tests/host/actions` hold a program, a stack and a recogniser.
"""

import numpy as np
import pytest

import accel
from accel import store
from accel.hdl.boards.catalogue import load_board
from accel.host.actions.datasets import read_dataset
from accel.host.files.flo import read_flo
from accel.host.workloads.cortex.search import search
from accel.host.workloads.isa.recipes import load_recipe
from tests.support.clips import disc


def test_an_imported_network(command):
    """A transposed convolution with stride 2, and an output without elements."""
    x, weights, expected = (
        np.linspace(-2, 2, 9).reshape(3, 3),
        np.arange(9).reshape(3, 3) / 8,
        np.zeros((7, 7)),
    )
    for (row, column), value in np.ndenumerate(x):
        expected[2 * row : 2 * row + 3, 2 * column : 2 * column + 3] += value * weights
    np.save("x.npy", x)
    command("run network.accel --input x.npy -o y.npz --backend numpy")
    with np.load("y.npz") as results:
        assert np.array_equal(results["y"][0, 0], expected) and results["none"].shape == (1, 1, 0, 3)
    assert accel.load_target("network.accel").useful == {"ConvTranspose0": 0.25}


def test_a_checkpoint():
    begun = store.load("unfinished.accel.checkpoint").arrays
    model = accel.train(
        [disc(9), disc(14)], "unfinished.accel", recipe="recipe.toml", backend="numpy", resume=True
    )
    first, second = model.layers
    assert np.array_equal(first.weights, begun["image.1.weights"])
    assert 0 < len(begun["image.2.curve"]) < len(second.curve) == 24
    assert second.curve.tolist()[: len(begun["image.2.curve"])] == begun["image.2.curve"].tolist()


def test_a_recogniser_of_colour_and_depth_with_the_published_classifier():
    def scene(clip):
        return np.stack([clip, clip // 2, clip // 4], -1), np.where(clip, 1500, 0).astype(np.uint16)

    classifier = accel.ActionClassifier.load("published.accel", backend="numpy")
    assert classifier.decision_function([scene(disc(11)), scene(disc(11)[::-1])]) == pytest.approx(
        [1, -1], 1e-4
    )


def test_a_recogniser_with_sparse_codes():
    classifier = accel.ActionClassifier.load("attention.accel", backend="numpy")
    assert classifier.decision_function([disc(11), disc(11)[::-1]]) == pytest.approx(
        [0.99617, -0.99617], 1e-4
    )


def test_the_journal_of_a_search():
    trials = search(pytest.fail, {"size": [1, 2, 3], "rate": [0.5, 0.25]}, 3, journal="search.accel")
    assert [trial.score for trial in trials] == [x.parameters["size"] * x.parameters["rate"] for x in trials]


def test_descriptors(command):
    np.save("disc.npy", disc(11)[:6, 6:16, 4:14])
    command("features isa.accel disc.npy -o out --backend numpy")
    np.testing.assert_array_equal(np.load("out/disc.npy"), np.load("descriptors.npy"), strict=True)


def test_flow():
    assert np.array_equal(read_flo("flow.flo"), np.arange(12).reshape(2, 3, 2) / 4)


def test_settings():
    engine, board = accel.load_engine("engine.toml"), load_board("board.toml")
    assert (engine.rows, engine.b_words, engine.tables, engine.memory_bytes) == (4, 768, 2, 64 << 20)
    assert (board.name, board.limits["dsps"], board.clock_mhz) == ("bench", 61, 60)
    assert load_recipe("recipe.toml") == accel.IsaModel.load("isa.accel").recipe


def test_a_data_set():
    found = [(x.clip.path.name, x.label, x.subject, x.clip.depth.name) for x in read_dataset("dataset.csv")]
    assert found == [
        ("a.avi", "wave", "1", "a"),
        ("b.avi", "jump", "2", "b"),
        ("c 1.avi", "wave", "2", "c 1"),
    ]
