"""What a clip's numbers mean comes from its file or from the user, and never from a few of its pixels."""

import numpy as np
import pytest
import scipy.io
import tifffile

import accel
from accel import InputError, open_clip, read_image
from accel.errors import InputWarning
from accel.host.workloads.textures import moving_texture

GREY = moving_texture(np.random.default_rng(0), (11, 33, 37))
TRAIN = "-o m.accel --recipe recipe.toml --no-pictures --backend numpy"


def as_stack(frames):
    tifffile.imwrite("stack.tif", frames)
    return "stack.tif"


@pytest.mark.parametrize("save", [np.asarray, as_stack])
@pytest.mark.parametrize("white", [1, 255, 65535])
@pytest.mark.parametrize("stray", [1.6, 400, 1e9, -1e9, np.inf, np.nan])
def test_a_stray_pixel_changes_no_other(save, white, stray):
    frames = (GREY * (white / 255)).astype(np.float32)
    mode = open_clip(save(frames)).header.mode
    frames[2:, 0, 0] = stray
    clip = open_clip(save(frames))
    assert clip.header.mode == mode and np.array_equal(clip.read()[:, 1:], GREY[:, 1:])


def test_more_and_more_bright_pixels_lead_to_a_question_before_another_reading():
    frames, outcomes = GREY[0] / 255, []
    for count in range(0, 200):
        frames.flat[:count] = 200
        try:
            outcomes.append("same" if open_clip(frames).read()[0, -1, -1] == GREY[0, -1, -1] else "other")
        except InputError:
            outcomes.append("asks")
    assert list(dict.fromkeys(outcomes)) == ["same", "asks", "other"] and outcomes.count("asks") > 40


def test_a_small_object_on_black_tells_the_range():
    frames = np.zeros((4, 99, 99))
    frames[:, 5:8, 5:8] = 120
    assert np.array_equal(open_clip(frames).read(), frames)


@pytest.mark.parametrize(
    ("frames", "option"),
    [(GREY / 16, "255"), (GREY / 127.5 - 1, "-1:1"), (GREY.astype(np.int16) * 8 - 1024, "-1024:1016")],
    ids=["dark", "normalised", "signed"],
)
def test_a_range_in_doubt_is_asked_for(command, frames, option):
    np.save("clip.npy", frames)
    np.save("plain.npy", np.rint(frames).astype(np.uint8) if option == "255" else GREY)
    assert "add --range" in command(f"train clip.npy {TRAIN}", 2)["error"]
    result = command(f"train clip.npy --range {option} {TRAIN}")
    assert result["digest"] == command(f"train plain.npy {TRAIN}")["digest"]


def test_a_12_bit_camera_can_say_that_it_is_one(command):
    np.save("camera.npy", np.rint(GREY * (4095 / 255)).astype(np.uint16))
    np.save("plain.npy", GREY)
    with pytest.warns(InputWarning, match="camera.npy: .* read as depth; .*--range"):
        assert command(f"train camera.npy {TRAIN}")["layers"][0]["modality"] == "depth"
    for text, key in (
        (f"train {{}} {TRAIN}", "digest"),
        ("features isa.accel {} -o out --backend numpy", "digest"),
        ("signs {} --weights . --backend numpy", "detections"),
    ):
        assert command(text.format("camera.npy --range 4095"))[key] == command(text.format("plain.npy"))[key]


@pytest.mark.filterwarnings("error::accel.errors.InputWarning")
def test_depth_that_is_named_or_stated_needs_no_remark(command):
    millimetres = 1000 + 4 * GREY.astype(np.uint16)
    metres = millimetres / 1000
    np.save("room_depth.npy", millimetres)
    np.save("metres.npy", metres)
    results = [command(f"train {x} {TRAIN}") for x in ("room_depth.npy", "metres.npy --modality depth")]
    assert results[0]["digest"] == results[1]["digest"]
    metres[0, 0, 0] = 1e4
    assert np.array_equal(open_clip(metres).read("depth")[:, 1:], millimetres[:, 1:])


def test_a_real_picture_keeps_16_bits_through_an_image_command(command):
    tifffile.imwrite("real.tif", 1 + 3 * (GREY[0] / 255))
    arguments = "image dilate real.tif --size 1 -o out.png --backend numpy"
    assert "add --range" in command(arguments, 2)["error"]
    command(f"{arguments} --range 1:4")
    assert np.array_equal(read_image("out.png", "own"), GREY[0] * np.uint16(257))


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_an_array_with_channels_last_is_one_picture(channels):
    picture = np.dstack(list(GREY[:channels]))
    expected = picture[..., :3] if channels > 2 else picture[..., 0]
    assert np.array_equal(open_clip(picture).read("own"), expected[None])


@pytest.mark.parametrize(
    ("name", "modality", "frames"),
    [("frames", None, 3), ("depth", None, 3), ("rgb", None, 1), ("A", "grey", 3), ("A", "Color", 1)],
)
def test_three_planes_from_matlab(name, modality, frames):
    planes = np.dstack(list(GREY[:3]))
    scipy.io.savemat("three.mat", {name: planes})
    expected = GREY[:3] if frames == 3 else planes[None]
    assert np.array_equal(open_clip("three.mat", modality=modality).read("own"), expected)
    if modality:
        with pytest.raises(InputError, match=r"three frames or one colour picture; add --modality"):
            open_clip("three.mat").read()


@pytest.mark.parametrize(
    "stated", [{"modality": "sound"}, *({"value_range": x} for x in ("white", "2:1", 0, (0, 1, 2), "inf"))]
)
def test_a_wrong_statement_is_refused(stated):
    with pytest.raises(InputError, match=r"no modality|a range is"):
        accel.find_clips(GREY, **stated)
