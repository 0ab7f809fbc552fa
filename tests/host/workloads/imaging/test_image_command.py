"""`accel image`, from files to files, and chains of operators on a device."""

import csv

import cv2
import numpy as np
import pytest

import accel
from accel import imaging
from accel.host.workloads.imaging import scenes
from accel.host.workloads.imaging.pipeline import Pipeline

GREY = scenes.texture(np.random.default_rng(0), (40, 52))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cv2.imwrite("grey.png", GREY)
    return tmp_path


def read(name):
    return cv2.imread(name, cv2.IMREAD_UNCHANGED)


@pytest.mark.parametrize("suffix", ["png", "tif", "pnm"])
@pytest.mark.parametrize("bits", [8, 16])
@pytest.mark.parametrize("channels", [1, 3])
def test_depth_and_colour_survive(command, suffix, bits, channels):
    image = scenes.texture(np.random.default_rng(1), (21, 30), bits, channels)
    cv2.imwrite(f"in.{suffix}", image)
    command(f"image dilate in.{suffix} -o out.{suffix} --backend numpy")
    assert read(f"out.{suffix}").dtype == image.dtype
    assert np.array_equal(read(f"out.{suffix}"), cv2.dilate(image, None))


def test_a_16_bit_colour_array_keeps_its_depth(command):
    image = scenes.texture(np.random.default_rng(1), (21, 30), 16, 3)
    np.save("in.npy", image.astype(">u2"))
    command("image erode in.npy -o out.png --backend numpy")
    assert np.array_equal(read("out.png")[..., ::-1], cv2.erode(image, None))
    np.save("real.npy", image / 65535)
    assert "would be rounded" in command("image erode real.npy -o out.npy", status=2)["error"]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("add grey.png grey.png", cv2.add(GREY, GREY)),
        ("blend grey.png grey.png --alpha 0.2", GREY),
        (
            "mean grey.png --size 5 --border Replicate",
            cv2.blur(GREY, (5, 5), borderType=cv2.BORDER_REPLICATE),
        ),
        ("gaussian grey.png --size 3", cv2.GaussianBlur(GREY, (3, 3), 0)),
        ("laplacian grey.png", cv2.convertScaleAbs(cv2.Laplacian(GREY, cv2.CV_16S))),
        ("gradient grey.png", np.hypot(*cv2.spatialGradient(GREY)).clip(0, 255)),
        ("diffuse grey.png --strength 0.001 --solver JACOBI", GREY),
    ],
)
def test_filters(command, arguments, expected):
    command(f"image {arguments} -o out.png --backend numpy")
    assert np.abs(read("out.png") - expected.astype(float)).max() <= 1


def test_corners_of_a_square(command):
    cv2.imwrite("square.png", np.pad(np.full((12, 20), 200, np.uint8), 10))
    found = command("image corners square.png -o corners.csv --backend numpy")["corners"]
    assert {(corner["x"], corner["y"]) for corner in found} == {(10, 10), (29, 10), (10, 21), (29, 21)}
    with open("corners.csv") as file:
        assert [int(row["x"]) for row in csv.DictReader(file)] == [corner["x"] for corner in found]


def test_a_written_descriptor_serves_as_weights(command):
    cv2.imwrite("target.png", scenes.emblem(32))
    cv2.imwrite("scene.png", np.pad(scenes.emblem(32), ((8, 8), (16, 8)), constant_values=220))
    command("image hog target.png -o weights.npy --backend numpy")
    for source in ("--weights weights.npy --bias -7", "--template target.png"):
        (found,) = command(f"image detect scene.png {source} -o boxes.png --backend numpy")["detections"]
        assert (found["x"], found["y"], found["width"]) == (16, 8, 32)
        assert read("boxes.png")[8, 20].tolist() == [0, 0, 255]


def test_stereo_writes_256ths_of_a_pixel(command):
    cv2.imwrite("right.png", np.roll(GREY, -5, axis=1))
    command("image stereo grey.png right.png --disparities 8 -o d.png --backend numpy")
    assert np.median(read("d.png")) == 5 * 256


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("mean grey.png -o grey.png", "is also an input"),
        ("mean grey.png", "-o"),
        ("mean grey.png -o out.doc", "end the name in"),
        ("mean deep.png -o out.jpg", "cannot hold 16 bits"),
        ("add grey.png deep.png -o out.png", "grey.png and deep.png: the images have the formats"),
        ("gaussian grey.png --sigma 0 -o out.png", "positive"),
        ("stereo grey.png grey.png -o out.png", "the width, 52"),
        ("detect grey.png", "one of --template and --weights"),
        ("detect grey.png --weights deep.png", "deep.png: is not a .npy file"),
        ("hog missing.png -o out.npy", "missing.png: no such file"),
    ],
)
def test_bad_requests_write_nothing(command, folder, arguments, message):
    cv2.imwrite("deep.png", GREY.astype(np.uint16))
    assert message in command(f"image {arguments} --backend numpy", status=2)["error"]
    assert sorted(path.name for path in folder.iterdir()) == ["deep.png", "grey.png"]
    assert np.array_equal(read("grey.png"), GREY)


def test_a_chain_keeps_its_arrays_on_the_device():
    def opened(image):
        smooth = imaging.gaussian(image, size=5)
        return {"smooth": smooth, "opened": imaging.dilate(imaging.erode(smooth))}

    with Pipeline(opened, accel.open_device("numpy")) as pipeline:
        for image in (GREY, scenes.texture(np.random.default_rng(2), (9, 12), 8, 3)):
            pipeline.upload(image)
            with pytest.raises(accel.InputError, match="no results"):
                pipeline.download("opened")
            pipeline.run()
            assert set(pipeline.session.program.ports) == {"image", "smooth", "opened"}
            expected = cv2.morphologyEx(cv2.GaussianBlur(image, (5, 5), 0), cv2.MORPH_OPEN, np.ones((3, 3)))
            assert np.array_equal(pipeline.download("opened"), expected)
