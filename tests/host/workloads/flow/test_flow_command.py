"""`accel flow`, from files to files."""

import cv2
import numpy as np
import pytest
from PIL import Image

import accel
from accel.host.files.flo import read_flo
from accel.host.files.video import open_clip
from accel.host.workloads.flow.estimator import flow_at
from accel.host.workloads.textures import moving_texture

CLIP = moving_texture(np.random.default_rng(0), (6, 33, 41), (1.0, -0.5))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("clip.npy", CLIP)
    (tmp_path / "frames").mkdir()
    for number, frame in enumerate(CLIP):
        Image.fromarray(frame).save(f"frames/frame{number + 7}.png")
    return tmp_path


@pytest.mark.parametrize("clip", ["clip.npy", "frames"])
def test_one_frame_is_a_file_that_opencv_reads(command, clip):
    result = command(f"flow {clip} --frame 2 -o f.flo --picture f.png --confidence c.png --backend numpy")
    expected = flow_at(CLIP, 2, accel.open_device("numpy")).vectors
    assert np.array_equal(cv2.readOpticalFlow("f.flo"), expected)
    assert np.array_equal(read_flo("f.flo"), expected)
    assert result["seconds"] > 0
    assert cv2.imread("f.png").shape == cv2.imread("c.png").shape == (33, 41, 3)


def test_two_pictures_need_no_frame_number(command):
    command("flow frames/frame8.png frames/frame7.png -o back.flo --backend numpy")
    assert np.allclose(np.median(read_flo("back.flo"), (0, 1)), (-1, 0.5), atol=0.05)


def test_a_whole_clip_gives_a_folder_and_a_video(command, folder):
    assert command("flow clip.npy -o out --picture wheel.mp4 --full-speed 1.2 --backend numpy")["frames"] == 5
    assert sorted(path.name for path in (folder / "out").iterdir()) == [f"00000{n}.flo" for n in range(5)]
    video = open_clip("wheel.mp4").read("rgb")
    assert video.shape == (5, 34, 42, 3)
    red, green, _ = np.median(video, (0, 1, 2))
    assert red > 230 and green < 60


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            "clip.npy --frame 5 -o f.flo",
            "clip.npy: the clip has 6 frames, so the last with a next one is frame 4",
        ),
        ("clip.npy -o f.flo", "choose it with --frame"),
        ("frames/frame7.png -o out", "at least two frames"),
        ("clip.npy --frame 0 -o f.txt", "end the name in .flo"),
        ("frames --frame 0 -o frames/frame9.png", "is also an input"),
        ("clip.npy -o frames", "not an empty folder"),
        ("clip.npy --frame 0 -o f.png --confidence f.png", "two results"),
        ("clip.npy --frame 0 -o f.flo --method magic", "no method 'magic'"),
        ("clip.npy --frame 0 -o f.flo --directions 12", "no setting 'directions'"),
        ("missing.mp4 -o out", "missing.mp4: no such file"),
    ],
)
def test_bad_requests_write_nothing(command, folder, arguments, message):
    before = {path: path.stat().st_mtime_ns for path in folder.rglob("*.*")}
    assert message in command(f"flow {arguments} --backend numpy", status=2)["error"]
    assert {path: path.stat().st_mtime_ns for path in folder.rglob("*.*")} == before


def test_a_damaged_last_frame_leaves_no_partial_output(command, folder):
    (folder / "frames" / "frame12.png").write_bytes(b"broken")
    assert "frame12.png" in command("flow frames -o out --picture v.mp4 --backend numpy", status=2)["error"]
    assert sorted(path.name for path in folder.iterdir()) == ["clip.npy", "frames"]
