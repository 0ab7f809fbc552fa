"""The example that takes a photograph to drawn boxes."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from skimage.data import coffee

EXAMPLE = runpy.run_path(str(Path(__file__).parents[4] / "examples" / "detect_objects.py"))


def test_rows_become_boxes_and_the_best_of_a_cluster_stays():
    rows = np.zeros((16 + 4 + 1, 4))
    rows[6], rows[7] = (0.5, 0.5, np.log(4), 0), (-0.4, 0.5, np.log(4), 0)
    boxes = EXAMPLE["decoded"](rows, 32)
    np.testing.assert_allclose(boxes[[6, 20]], [[4, 8, 36, 16], [-16, -16, 16, 16]])
    scores = np.zeros(len(rows))
    scores[[6, 7, 20, 0]] = 0.8, 0.9, 0.5, 0.2
    assert list(EXAMPLE["best_of_overlapping"](boxes, scores)) == [7, 20]


@pytest.mark.full
def test_it_finds_the_cup(tmp_path, data, devices, capsys):
    devices("cpu")
    Image.fromarray(coffee()).save(tmp_path / "coffee.png")
    EXAMPLE["main"](data / "onnx" / "yolox_nano.onnx", tmp_path / "coffee.png", tmp_path / "boxes.png", "cpu")
    name, _, _, *box = capsys.readouterr().out.splitlines()[0].split()
    assert name == "cup"
    left, top, right, _ = map(int, box)
    assert np.abs(np.subtract((left, top, right), (170, 17, 412))).max() < 15, "the cup's rim"
    assert Image.open(tmp_path / "boxes.png").getpixel((left, 200)) == (255, 255, 0)
