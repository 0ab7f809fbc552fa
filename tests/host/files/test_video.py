import zlib

import cv2
import numpy as np
import pytest
import scipy.io
import scipy.sparse
from PIL import Image

from accel import InputError
from accel.host.files.video import find_clips, open_clip, read_image
from accel.host.workloads.imaging.scenes import texture
from tests.support.clips import ramps, save_matlab_73, write_video


def luma(rgb):
    return rgb @ [0.299, 0.587, 0.114]


@pytest.mark.parametrize("pixels", ["bgr0", "yuv420p", "yuv420p10le", "yuv444p"])
def test_video_of_any_pixel_format_and_odd_size(tmp_path, pixels):
    frames = ramps(height=31, width=45)
    clip = open_clip(write_video(tmp_path / "été 1.MKV", frames, pixels=pixels, audio=True))
    assert (clip.header.mode, clip.header.height, clip.header.width) == ("rgb", 31, 45)
    assert np.abs(clip.read("rgb").astype(int) - frames).mean() < 2
    assert np.abs(clip.read("grey") - luma(frames)).max() < 2.5
    assert np.abs(clip.read("grey16") / 257 - luma(frames)).max() < 2.5


@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_a_rotated_video_comes_out_upright(tmp_path, turns, mirror):
    """FFmpeg's angle is anticlockwise, and its mirror comes after the turn."""
    frames = ramps(2)
    clip = open_clip(write_video(tmp_path / "phone.mov", frames, "png", "rgb24", 90 * turns, mirror))
    upright = np.rot90(frames, turns, axes=(1, 2))[:, :, :: -1 if mirror else 1]
    assert (clip.header.height, clip.header.width) == upright.shape[1:3]
    assert np.array_equal(clip.read("rgb"), upright)


@pytest.mark.parametrize(("codec", "pixels"), [("libx264", "yuv420p"), ("libx265", "yuv420p10le")])
def test_phone_video_is_reduced_as_opencv_reads_and_reduces_it(tmp_path, codec, pixels):
    frames = np.dstack([texture(np.random.default_rng(0), (72, 128))] * 3)[None] // 2 + ramps(3, 72, 128) // 2
    path = write_video(tmp_path / "IMG_0001.MOV", frames, codec, pixels, rotation=-90, audio=True)
    expected = cv2.resize(cv2.VideoCapture(str(path)).read()[1], (18, 32), interpolation=cv2.INTER_AREA)[
        ..., ::-1
    ]
    assert np.abs(open_clip(path).read("rgb", (32, 18))[0] - expected.astype(int)).mean() < 2.5
    assert np.abs(open_clip(path).read("grey", (32, 18))[0] - luma(expected)).mean() < 2.5


def test_a_variable_frame_rate_keeps_every_frame_and_its_time(tmp_path):
    stamps = [0, 1, 2, 6, 7, 20]
    clip = open_clip(write_video(tmp_path / "clip.mkv", ramps(6), stamps=stamps))
    assert [time for time, _ in clip.timed_frames()] == pytest.approx(np.array(stamps) / 25)


def test_depth_keeps_its_16_bits_and_has_one_kind_of_hole(tmp_path):
    depth = np.random.default_rng(0).integers(1, 9000, (4, 20, 24)).astype(np.uint16)
    depth[:, 0, 0], depth[:, 1, 1] = 0, 65535
    expected = np.where(depth == 65535, 0, depth)
    (tmp_path / "frames").mkdir()
    for index, frame in enumerate(depth):
        Image.fromarray(frame).save(tmp_path / "frames" / f"{index}.png")
    np.savez(tmp_path / "metres.npz", depth=np.where(expected, expected / 1000, np.nan))
    write_video(tmp_path / "video.mkv", depth, pixels="gray16le")
    for name in ("frames", "metres.npz", "video.mkv"):
        assert open_clip(tmp_path / name).header.mode == "depth"
        assert np.array_equal(open_clip(tmp_path / name).read("depth"), expected)


@pytest.mark.parametrize("colour", [False, True])
def test_every_array_file_gives_the_same_frames(tmp_path, colour):
    frames = ramps() if colour else ramps()[..., 0]
    time_last = np.moveaxis(frames, 0, -1)
    np.save(tmp_path / "plain.npy", frames)
    np.save(tmp_path / "unit.npy", frames.astype(np.float32) / 255)
    np.save(tmp_path / "wide.npy", frames.astype(np.int64))
    np.save(tmp_path / "channels.npy", np.moveaxis(frames, 3, 1) if colour else frames[..., None])
    np.savez_compressed(tmp_path / "packed.npz", clip=frames, rate=25)
    scipy.io.savemat(tmp_path / "old.mat", {"clip": time_last.astype(float), "note": "text"})
    save_matlab_73(tmp_path / "new.mat", time_last)
    clips = find_clips(tmp_path)
    assert len(clips) == 7
    for clip in clips:
        assert np.array_equal(clip.read("rgb" if colour else "grey"), frames), clip.name
        assert clip.header.frames == len(frames)


def test_images_with_a_palette_alpha_16_bits_or_an_orientation(tmp_path):
    frame = ramps()[0]
    grey = np.asarray(Image.fromarray(frame).convert("L"))
    Image.fromarray(frame).convert("RGBA").save(tmp_path / "alpha.PNG")
    Image.fromarray(grey).convert("P").save(tmp_path / "palette.png")
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / "deep.png")
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(grey)).save(tmp_path / "turned.png", exif=exif)
    for path in tmp_path.glob("*.*"):
        assert np.array_equal(read_image(path), grey), path.name


@pytest.mark.parametrize("suffix", ["png", "tif", "ppm"])
def test_colour_of_16_bits(tmp_path, suffix):
    picture = np.random.default_rng(0).integers(0, 1 << 16, (9, 12, 3), np.uint16)
    cv2.imwrite(path := str(tmp_path / f"deep.{suffix}"), picture[..., ::-1])
    assert np.array_equal(read_image(path, "rgb16"), picture)
    assert np.array_equal(read_image(path, "rgb"), np.rint(picture / 257))
    assert np.abs(read_image(path, "grey16") - luma(picture)).max() < 1.5
    assert open_clip(path).read("rgb16", (3, 4)).mean() == pytest.approx(picture.mean(), 0.03)


def test_colour_of_16_bits_follows_its_orientation(tmp_path):
    picture, exif = np.random.default_rng(0).integers(0, 1 << 16, (9, 12, 3), np.uint16), Image.Exif()
    exif[0x0112] = 6
    chunk, plain = (
        b"eXIf" + exif.tobytes()[6:],
        cv2.imencode(".png", np.rot90(picture)[..., ::-1])[1].tobytes(),
    )
    framed = (len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4)
    (tmp_path / "turned.png").write_bytes(plain[:33] + framed + plain[33:])
    assert np.array_equal(read_image(tmp_path / "turned.png", "rgb16"), picture)


def test_frames_are_counted_as_people_count_and_strays_are_left_out(tmp_path):
    for index in (1, 2, 10):
        Image.new("L", (8, 6), index).save(tmp_path / f"Frame{index}.PNG")
    Image.new("L", (3, 3)).save(tmp_path / "cover.jpg")
    (tmp_path / "._Frame1.PNG").write_bytes(b"resource fork")
    np.save(tmp_path / "labels.npy", np.arange(3))
    assert open_clip(tmp_path).read()[:, 0, 0].tolist() == [1, 2, 10]


def test_text_is_never_played_as_video(tmp_path):
    write_video(tmp_path / "real.avi", ramps())
    (tmp_path / "sequences.txt").write_text("person01_boxing_d1 frames 1-95\n" * 500)
    assert [clip.name for clip in find_clips(tmp_path)] == ["real"]
    (tmp_path / "list.avi").write_text("ffconcat version 1.0\nfile real.avi\n")
    for name in ("sequences.txt", "list.avi"):
        with pytest.raises(InputError, match="not a video"):
            open_clip(tmp_path / name).read()


@pytest.mark.parametrize("name", ["clip.avi", "clip.mkv", "clip.mp4", "front.mp4", "clip.npy", "clip.npz"])
@pytest.mark.parametrize("kept", [0, 0.01, 0.6])
def test_a_cut_file_is_named(tmp_path, name, kept):
    path = tmp_path / name
    frames = np.random.default_rng(0).integers(0, 256, (40, 32, 32, 3), np.uint8)
    if path.suffix in (".npy", ".npz"):
        (np.save if path.suffix == ".npy" else np.savez)(path, frames)
    else:
        write_video(
            path, frames, "mpeg4", "yuv420p", **({"movflags": "faststart"} if "front" in name else {})
        )
    assert len(open_clip(path).read()) == 40
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match=f"{name}: .*{'truncated' if kept else 'empty'}"):
        open_clip(path).read()


def test_depth_pairs_by_name(tmp_path):
    for folder, word in (("RGB", "color"), ("Depth", "depth")):
        (tmp_path / folder).mkdir()
        for number in (1, 2, 10):
            np.save(tmp_path / folder / f"a{number}_{word}.npy", ramps()[..., 0])
    expected = [(f"a{number}_color", f"a{number}_depth") for number in (1, 2, 10)]
    for inputs, depth in (("RGB", "Depth"), (".", None)):
        clips = find_clips(tmp_path / inputs, depth and tmp_path / depth)
        assert [(clip.path.stem, clip.depth.path.stem) for clip in clips] == expected
    (tmp_path / "Depth" / "a2_depth.npy").unlink()
    with pytest.raises(InputError, match=r"a2_color\.npy: no depth clips"):
        find_clips(tmp_path / "RGB", tmp_path / "Depth")


@pytest.mark.parametrize("packed", [False, True])
def test_matlab_s_other_variables_are_passed_over_and_complex_ones_refused(tmp_path, packed):
    others = {
        "a": 1.0,
        "cells": np.array([[1], "x"], object),
        "fields": {"x": 1},
        "mask": scipy.sparse.eye(3) > 0,
    }
    scipy.io.savemat(tmp_path / "c.mat", others | {"clip": ramps()[..., 0].T > 50}, do_compression=packed)
    assert np.array_equal(open_clip(tmp_path / "c.mat").read(), 255 * (ramps()[..., 0] > 50).swapaxes(1, 2))
    scipy.io.savemat(tmp_path / "c.mat", {"clip": ramps()[..., 0] * 1j}, do_compression=packed)
    with pytest.raises(InputError, match="real numbers"):
        open_clip(tmp_path / "c.mat").read("rgb", stop=1)


def test_a_wrong_type_in_a_matlab_file_does_not_reach_scipy(tmp_path):
    scipy.io.savemat(path := tmp_path / "c.mat", {"clip": np.zeros((4, 4, 4))})
    path.write_bytes(path.read_bytes().replace(b"clip\x09", b"clip\xee"))
    with pytest.raises(InputError, match="'clip' is damaged"):
        open_clip(path).read()


def test_a_pickle_is_refused(tmp_path):
    np.save(tmp_path / "clip.npy", np.empty((4, 4, 4), object), allow_pickle=True)
    with pytest.raises(InputError, match="file of numbers"):
        open_clip(tmp_path / "clip.npy").read()


def test_real_folders(data):
    assert len(find_clips(data / "kth")) == 15
    (scene,) = find_clips(data / "7scenes")
    assert (scene.header.mode, scene.depth.header.mode, scene.depth.header.frames) == ("rgb", "depth", 80)
    assert find_clips(data / "7scenes", data / "7scenes" / "depth") == [
        type(scene)(scene.path, "color", type(scene)(scene.depth.path, "depth"))
    ]
