import csv

import numpy as np
import pytest
from PIL import Image
from scipy.signal import correlate2d

from accel.algorithms import signs
from accel.host.files.video import open_clip
from accel.host.workloads.signs.weights import read_weights

PUBLISHED = [
    (30, 1072, 304, 71),
    (30, 1068, 308, 96),
    (30, 1072, 308, 98),
    (50, 312, 420, 97),
    (50, 316, 420, 74),
    (50, 312, 424, 98),
    (50, 316, 424, 88),
    (50, 704, 432, 57),
]
LENET = "012 123 234 345 045 015 0123 1234 2345 0345 0145 0125 0134 1245 0235 012345"
IMAGE = np.random.default_rng(0).integers(0, 256, (41, 47), np.uint8)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Seeded weights, and a picture."""
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(1)
    for number, (shape, biases) in enumerate(signs.WEIGHT_SHAPES, 1):
        (random.normal(size=shape) / 5).astype("<f4").tofile(f"weight{number:02}.bin")
        (random.normal(size=biases) / 5 + 3 * (number == 4)).astype("<f4").tofile(f"Bias{number:02}.BIN")
    Image.fromarray(IMAGE).save("in.png")
    return tmp_path


def found(result):
    return [(each["kmh"], each["x"], each["y"], each["confidence"]) for each in result["detections"]]


@pytest.mark.parametrize("backend", ["numpy", "cpu", "opencl", pytest.param("rtl", marks=pytest.mark.full)])
def test_the_published_detections(command, data, devices, tmp_path, backend):
    devices(backend)
    weights, marked = data / "speedsign", tmp_path / "out.pgm"
    result = command(f"signs {weights}/test000046.pgm --weights {weights} --backend {backend} -o {marked}")
    assert found(result) == PUBLISHED
    expected = np.array(Image.open(weights / "test000046.pgm"))
    for _, x, y, _ in PUBLISHED:
        expected[[y, y + 31], x : x + 32] = expected[y : y + 32, [x, x + 31]] = 255
    assert np.array_equal(Image.open(marked), expected)


def test_each_layer_follows_its_definition(folder, device):
    layers = read_weights(folder)
    outputs = device.load(signs.network(layers, *IMAGE.shape, every_layer=True).compile())(image=IMAGE)
    tables = [
        [[0]] * 6,
        [map(int, row) for row in LENET.split()],
        [range(8)] * 40 + [range(8, 16)] * 40,
        [range(80)] * 8,
    ]
    maps = IMAGE[None].astype(float)
    for (weights, bias), table, stride, result in zip(
        layers, tables, (2, 2, 1, 1), outputs.values(), strict=True
    ):
        kernels = iter(weights.reshape(-1, *weights.shape[-2:]))
        sums = [sum(correlate2d(maps[source], next(kernels), "valid") for source in row) for row in table]
        potential = np.array(sums)[:, ::stride, ::stride] + 256 * bias[:, None, None]
        if len(result) == 8:
            assert np.abs(result - potential).max() < 0.25
        else:
            difference = result - np.trunc(255.999 / (1 + np.exp(-potential / 256)))
            assert np.abs(difference).max() <= 1 and np.mean(difference != 0) < 0.02
        maps = result


def test_frames_a_check_and_a_profile(command, folder, devices):
    devices("opencl")
    single = found(command("signs in.png --weights . --backend numpy"))
    np.save("clip.npy", [IMAGE, IMAGE[::-1], IMAGE])
    result = command(
        "signs clip.npy --weights . -o out.mp4 --check numpy,opencl --profile p.csv --backend numpy"
    )
    assert single and single == found({"detections": [d for d in result["detections"] if d["frame"] == 2]})
    assert result["identical"] and len(open_clip("out.mp4").read()) == 3
    rows = list(csv.DictReader((folder / "p.csv").read_text().splitlines()))
    assert [row["layer"] for row in rows] == ["layer1", "layer2", "layer3", "layer4"]
    assert int(rows[1]["macs"]) == 60 * 36 * 7 * 8


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("small.png --weights .", "small.png: is 47 x 31, smaller than"),
        ("in.png --weights in.png", "is not a folder"),
        ("in.png --weights short", "weight01.bin: has 3 bytes"),
        ("in.png --weights . -o in.png", "is also an input"),
        ("in.png --weights . -o out.txt", "out.txt: cannot hold"),
        ("in.png --weights . --check numpy", "two or more backends"),
    ],
)
def test_bad_input(command, folder, arguments, message):
    Image.fromarray(IMAGE[:31]).save("small.png")
    (folder / "short").mkdir()
    (folder / "short" / "weight01.bin").write_bytes(b"abc")
    assert message in command(f"signs {arguments} --backend numpy", 2)["error"]
