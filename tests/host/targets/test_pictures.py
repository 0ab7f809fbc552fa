"""Pictures as a network's inputs."""

import tracemalloc
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps
from skimage import data

import accel
from accel import store
from accel.frontends.network import Input
from accel.frontends.onnx import Model
from accel.host.targets.samples import named_samples
from tests.support.models import Builder

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
NAMES = ["photos/cats/2.png", "photos/cats/10.PNG", "photos/coffee.png"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("photos/cats").mkdir(parents=True)
    for name, pixels in zip(
        NAMES, [data.chelsea()[:288:4, :384:4], data.chelsea()[::5, 99:299:5], data.coffee()[::8, :592:8]]
    ):
        Image.fromarray(pixels).save(name)
    Path("photos/labels.txt").write_text("not a picture")
    Path("photos/._coffee.png").write_text("what macOS adds")
    passing([1, 3, 24, 24]).save("m.onnx", "y")


def passing(shape, dtype=np.float32):
    """A model whose result is its input."""
    b = Builder()
    b.Cast(b.input(shape, dtype=dtype), to=1, output="y")
    return b


def prepared(shape, file=NAMES[0], format=None, **settings):
    stack = named_samples(file, {"x": Input(shape, format)}, accel.PictureSettings(**settings))["x"]
    return stack[np.arange(1)][0]


def test_the_file_remembers_and_names_each_picture(command):
    options = "--mean 0.485,0.456,0.406 --std 0.229,0.224,0.225"
    command(f"import m.onnx --calibrate photos {options} -o m.accel")
    stored = command("run m.accel --input photos/ -o y.npz --backend numpy")
    saved = np.load("y.npz")
    assert stored["files"] == saved["files"].tolist() == NAMES and stored["samples"] == 3
    for name, found in zip(NAMES, saved["y"]):
        square = np.asarray(ImageOps.fit(Image.open(name), (24, 24), Image.Resampling.BILINEAR))
        assert np.abs(found.transpose(1, 2, 0) * STD + MEAN - square / 255).mean() < 0.01
    assert command(f"run m.onnx --input photos {options} --backend numpy")["digest"] == stored["digest"]
    target = "m.onnx:mean=0.485,0.456,0.406,std=0.229,0.224,0.225"
    assert command(f"run {target} --input photos --backend numpy")["digest"] == stored["digest"]
    assert command("run m.accel --input photos --fit stretch --backend numpy")["digest"] != stored["digest"]
    assert command(f"check m.accel --input {NAMES[2]} --backends numpy,opencl")["identical"]


@pytest.mark.parametrize(("fit", "top"), [("letterbox", 12), ("pad", 0)])
def test_borders_and_bgr_are_as_in_opencv(fit, top):
    expected = cv2.copyMakeBorder(
        cv2.imread(NAMES[0]), top, 24 - top, 0, 0, cv2.BORDER_CONSTANT, value=(114,) * 3
    )
    found = prepared((1, 96, 96, 3), pixels=255, order="BGR", fit=fit)
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("shape", "settings", "part"),
    [
        ((1, 72, 72, 3), {}, np.s_[:, 12:84]),
        ((1, 36, 36, 3), {"crop": 0.5}, np.s_[18:54, 30:66]),
        ((None, None, None, 3), {"size": "72x96", "fit": "stretch"}, np.s_[:]),
        ((72, 96, 3), {}, np.s_[:]),
    ],
)
def test_a_part_at_its_own_scale_is_exact(shape, settings, part):
    expected = np.asarray(Image.open(NAMES[0]))[part]
    np.testing.assert_allclose(prepared(shape, pixels=255, **settings), expected, atol=1e-4)


@pytest.mark.parametrize("shape", [(1, 1, 72, 96), (None, 72, 96, 1), (None, 72, 96), (1, 72, 96)])
def test_one_channel_is_grey(shape):
    expected = np.asarray(Image.open(NAMES[0]).convert("L"))
    np.testing.assert_allclose(prepared(shape, pixels=255).squeeze(), expected, atol=1e-4)


def test_depth_transparency_and_turns_change_nothing():
    picture, shape = Image.open(NAMES[0]), (1, 3, 72, 96)
    cv2.imwrite("deep.png", cv2.imread(NAMES[0]).astype(np.uint16) * 257)
    picture.convert("RGBA").save("clear.png")
    exif = Image.Exif()
    exif[274] = 6
    picture.transpose(Image.Transpose.ROTATE_90).save("turned.png", exif=exif)
    for name in ("deep.png", "clear.png", "turned.png"):
        np.testing.assert_allclose(prepared(shape, name, pixels=1), prepared(shape, pixels=1), atol=1e-6)


@pytest.mark.parametrize(
    ("settings", "format", "black", "white"),
    [
        ({"mean": 0.5, "std": 0.5}, None, -1, 1),
        ({"mean": "[127.5, 127.5, 127.5]", "std": 127.5}, None, -1, 1),
        ({"std": 255}, None, 0, 1),
        ({"pixels": "-1:1"}, None, -1, 1),
        ({}, accel.Format(8), -128, 127),
        ({}, accel.Format(8, signed=False), 0, 255),
    ],
)
def test_scales_that_leave_no_doubt(settings, format, black, white):
    Image.fromarray(np.uint8([[0, 255]] * 2)).save("ends.png")
    found = prepared((1, 3, 2, 2), "ends.png", format, **settings)
    np.testing.assert_allclose(found, np.broadcast_to([black, white], (3, 2, 2)))


@pytest.mark.parametrize(
    ("shape", "settings", "message"),
    [
        ((1, 3, 8, 8), {}, "add --pixels"),
        ((1, 3, 8, 8), {"mean": 0, "std": 1}, "add --pixels"),
        ((1, 3, 8, 8), {"mean": 123, "std": 0.017}, "add --pixels"),
        ((1, 3, 8, 8), {"mean": 0.5, "std": 0.5, "format": accel.Format(8)}, "--pixels -128:127"),
        ((1, 3, None, None), {"pixels": 1}, "give it with --size"),
        ((1, 3, 8, 3), {"pixels": 1}, "say which with --channels"),
        ((1, 3, 8, 8), {"size": 9}, "does not take pictures 9 high"),
        ((1, 784), {}, "does not take a picture"),
        ((1, 1, 8, 8), {"mean": MEAN}, "one number each"),
        ((1, 3, 8, 8), {"crop": 0.9, "fit": "pad"}, "does not go with"),
        ((1, 3, 8, 8), {"std": 0}, "std is one positive number"),
        ((1, 3, 8, 8), {"mean": "0,485"}, "mean is one number, or three"),
        ((1, 3, 8, 8), {"mean": "nan"}, "mean is one number"),
        ((1, 3, 8, 8), {"size": 10**6}, "at most"),
        ((1, 3, 8, 8), {"fit": "squash"}, "one of crop"),
    ],
)
def test_doubt_names_what_settles_it(shape, settings, message):
    with pytest.raises(accel.InputError, match=message):
        prepared(shape, **settings)


def test_faults_name_the_file(command):
    command("import m.onnx --calibrate photos --pixels 1 -o m.accel")
    assert NAMES[0] in command("run m.accel --input photos --pixels 255", 2)["error"]
    Path("empty").mkdir()
    assert "empty: holds no pictures" in command("run m.accel --input empty", 2)["error"]
    assert "fotos: no such file or folder" in command("run m.accel --input fotos", 2)["error"]
    Path(NAMES[2]).write_bytes(Path(NAMES[2]).read_bytes()[:300])
    assert NAMES[2] in command("run m.accel --input photos -o y.npy", 2)["error"]
    assert not Path("y.npy").exists()


def test_pictures_that_are_left_out_are_mentioned():
    Image.open(NAMES[0]).save("photos/other.gif")
    with pytest.warns(accel.InputWarning, match="other.gif"):
        accel.import_onnx("m.onnx", "photos", pictures=accel.PictureSettings(pixels=1))


def test_a_dark_picture_is_not_in_other_units(command):
    command("import m.onnx --calibrate photos --pixels 1 --bits 8 -o m.accel")
    Image.new("RGB", (30, 30), (1, 1, 1)).save("night.png")
    assert command("run m.accel --input night.png --backend numpy")["files"] == ["night.png"]


def test_a_file_without_settings_asks_for_them(command):
    np.save("x.npy", np.random.default_rng(0).uniform(0, 255, (2, 3, 24, 24)))
    command("import m.onnx --calibrate x.npy -o m.accel")
    assert "add --pixels" in command("run m.accel --input photos", 2)["error"]
    assert command("run m.accel --input photos --pixels 255 --backend numpy")["samples"] == 3
    assert "would change it" in command("run m.accel --input photos --pixels 1", 2)["error"]


@pytest.mark.parametrize("settings", [{"std": 0}, {"zoom": 2}, "crop"])
def test_damaged_settings_are_refused(settings):
    accel.save_program("m.accel", accel.import_onnx("m.onnx", np.ones((1, 3, 24, 24))))
    kind, description, arrays = (getattr(store.load("m.accel"), x) for x in ("kind", "description", "arrays"))
    store.save("bad.accel", store.Stored(kind, description | {"pictures": settings}, arrays))
    with pytest.raises(accel.InputError, match=r"bad\.accel"):
        accel.load_target("bad.accel")


def test_a_fixed_batch_of_integers_needs_no_settings():
    accel.save_program(
        "m.accel", accel.import_onnx(Model(passing([2, 72, 96, 3], np.int8).model("y")), "photos")
    )
    results = accel.run_target(accel.load_target("m.accel").on(NAMES[::-1]), accel.open_device("numpy"))
    assert results.outputs["y"].shape == (3, 72, 96, 3) and results.files[2] == Path(NAMES[0])
    np.testing.assert_array_equal(results.outputs["y"][2] + 128, Image.open(NAMES[0]))


def test_memory_does_not_grow_with_the_folder():
    b = Builder()
    model = Model(b.model(b.GlobalAveragePool(b.input([1, 3, 200, 200]))))
    target = accel.import_onnx(model, NAMES, pictures=accel.PictureSettings(pixels=1))
    peaks = []
    for copies in (43, 86):  # From 128 pictures on, a run takes as many at once as it ever will.
        tracemalloc.start()
        accel.run_target(target.on(NAMES * copies), accel.open_device("numpy"))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.1 * peaks[0]
