"""Video as recorders, editors and networks leave it."""

import struct
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import pytest

from accel import InputError, open_clip
from accel.errors import InputWarning
from accel.host.workloads.textures import moving_texture
from tests.support.clips import ramps, write_video

PACKET = 188
TEXTURE = np.repeat(moving_texture(np.random.default_rng(0), (30, 96, 128))[..., None], 3, axis=3)


def record(name, planes, layout, codec="ffv1", options=None, **tags):
    """Store numbers as they are. `planes` is (time, plane, y, x), and `tags` are the encoder's attributes."""
    with av.open(name, "w") as container:
        stream = container.add_stream(codec, 25, options)
        encoder = stream.codec_context
        encoder.height, encoder.width, encoder.pix_fmt = *planes.shape[2:], layout
        for tag, value in tags.items():
            setattr(encoder, tag, value)
        for numbers in planes:
            frame = av.VideoFrame(encoder.width, encoder.height, layout)
            for plane, values in zip(frame.planes, numbers):
                padding = plane.line_size // values.itemsize - plane.width
                plane.update(np.pad(values, [(0, 0), (0, padding)]).tobytes())
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return open_clip(name)


def stored(numbers, bits):
    return np.rint(numbers).astype(np.uint8 if bits == 8 else np.uint16)


@pytest.mark.parametrize("bits", [10, 12, 16])
def test_deep_video_keeps_every_bit_of_depth(bits):
    depth = np.random.default_rng(0).integers(0, (1 << bits) - 1, (3, 1, 20, 24), np.uint16)
    clip = record("room_depth.mkv", depth, f"gray{bits}le")
    assert clip.header.mode == "depth" and np.array_equal(clip.read("depth"), depth[:, 0])
    neutral = np.full_like(depth, 1 << (bits - 1))
    clip = record("luma.mkv", np.hstack([depth, neutral, neutral]), f"yuv444p{bits}le")
    assert np.array_equal(clip.read("depth"), depth[:, 0])


@pytest.mark.parametrize("bits", [8, 10, 12, 16])
@pytest.mark.parametrize("colour_range", [0, 1, 2], ids=["untagged", "limited", "full"])
def test_grey_video_has_the_range_of_its_tag(bits, colour_range):
    grey = np.arange(256).reshape(1, 1, 16, 16)
    limited = (16 + grey * 219 / 255) * (1 << (bits - 8))
    numbers = stored(limited if colour_range == 1 else grey * ((1 << bits) - 1) / 255, bits)
    clip = record("grey.mkv", numbers, "gray" if bits == 8 else f"gray{bits}le", color_range=colour_range)
    for found in (clip.read("grey"), clip.read("rgb")[..., 1], clip.read("grey16") / 257):
        assert np.abs(found - grey[:, 0]).max() <= 1


def test_a_stated_range_applies_to_grey_video():
    grey = np.arange(256).reshape(1, 1, 16, 16)
    record("camera.mkv", stored(grey * 4095 / 255, 16), "gray16le")
    assert np.array_equal(open_clip("camera.mkv", value_range=4095).read(), grey[:, 0])


@pytest.mark.parametrize("bits", [8, 10])
@pytest.mark.parametrize("limited", [False, True])
@pytest.mark.parametrize("matrix", ["BT.601", "BT.709", "BT.2020", "YCgCo"])
def test_colour_video_has_the_matrix_and_the_range_of_its_tags(matrix, limited, bits):
    """The planes are made by the equations of ITU-T H.273."""
    frames = ramps(2)
    red, green, blue = np.moveaxis(frames / 255, 3, 0)
    if matrix == "YCgCo":
        code, luma, swing = 8, green / 2 + (red + blue) / 4, 219
        chroma = [green / 2 - (red + blue) / 4, (red - blue) / 2]
    else:
        code, kr, kb = {"BT.601": (6, 0.299, 0.114), "BT.709": (1, 0.2126, 0.0722)}.get(
            matrix, (9, 0.2627, 0.0593)
        )
        luma, swing = kr * red + (1 - kr - kb) * green + kb * blue, 224
        chroma = [(blue - luma) / (2 - 2 * kb), (red - luma) / (2 - 2 * kr)]
    step, top = 1 << (bits - 8), (1 << bits) - 1
    planes = [(16 + 219 * luma) * step if limited else top * luma]
    planes += [128 * step + (swing * step if limited else top) * each for each in chroma]
    layout = "yuv444p" if bits == 8 else "yuv444p10le"
    clip = record(
        "c.mkv", stored(np.stack(planes, 1), bits), layout, colorspace=code, color_range=2 - limited
    )
    assert np.abs(clip.read("rgb").astype(int) - frames).max() <= 2
    assert np.abs(clip.read("grey") - frames @ [0.299, 0.587, 0.114]).max() <= 3


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
def test_pixels_that_are_not_square_are_made_so(name):
    luma = ramps(25, 32, 48)[..., 0]
    planes = np.stack([luma, luma * 0 + 128, luma * 0 + 128], 1)
    clip = record(name, planes, "yuv444p", "libx264", sample_aspect_ratio=Fraction(32, 27))
    assert (clip.header.height, clip.header.width) == clip.read().shape[1:] == (32, 57)
    expected = (cv2.resize(luma[0], (57, 32)) - 16.0) * 255 / 219
    assert np.abs(clip.read()[0] - expected).mean() < 2


def transport_stream():
    with av.open("whole.ts", "w") as container:
        stream = container.add_stream("libx264", 25, {"g": "10", "crf": "10", "preset": "veryfast"})
        stream.codec_context.height, stream.codec_context.width = TEXTURE.shape[1:3]
        for frame in TEXTURE:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())
    content = Path("whole.ts").read_bytes()
    return [content[start : start + PACKET] for start in range(0, len(content), PACKET)]


def inside_frames(packets):
    """The places of the video packets that do not begin a frame."""
    return [place for place, packet in enumerate(packets) if packet[1:3] == b"\x01\x00"]


def of_packets(packets):
    Path("changed.ts").write_bytes(b"".join(packets))
    return open_clip("changed.ts")


@pytest.mark.filterwarnings("ignore::accel.errors.InputWarning")
def test_joined_streams_are_read_through_and_their_time_goes_on():
    clip = of_packets(2 * transport_stream())
    times, frames = zip(*clip.timed_frames())
    assert np.array_equal(frames, np.tile(open_clip("whole.ts").read(), (2, 1, 1)))
    assert clip.frame_count == 60 and np.diff(times) == pytest.approx(1 / 25)


@pytest.mark.parametrize("place", [0.2, 0.5, 0.8])
def test_a_lost_packet_is_concealed_as_by_ffmpeg_and_mentioned(place):
    packets = transport_stream()
    inner = inside_frames(packets)
    del packets[inner[int(place * len(inner))]]
    with pytest.warns(InputWarning, match="changed.ts: is damaged"):
        found = of_packets(packets).read("rgb").astype(int)
    with av.open("changed.ts") as container:
        container.streams.video[0].codec_context.thread_count = 1
        expected = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    assert len(found) == 30 and np.abs(found - expected).mean() < 2


def test_a_stream_entered_midway_starts_at_its_first_key_frame():
    packets = transport_stream()
    clip = of_packets(packets[len(packets) // 5 :])
    assert np.array_equal(clip.read(), open_clip("whole.ts").read()[10:]) and clip.frame_count == 20


def test_a_cut_stream_is_mentioned_and_a_ruined_one_refused():
    packets = transport_stream()
    with pytest.warns(InputWarning, match="cut short"):
        of_packets([*packets[:-20], packets[-20][:50]]).read()
    lost = set(inside_frames(packets)[5::7])
    with pytest.warns(InputWarning), pytest.raises(InputError, match=r"is damaged in \d+ of its"):
        of_packets(packet for place, packet in enumerate(packets) if place not in lost).read()


@pytest.mark.filterwarnings("error::accel.errors.InputWarning")
@pytest.mark.parametrize(("first", "milliseconds", "count"), [(0, 400, 10), (12, 400, 10), (12, 1200, 18)])
def test_an_edit_list_chooses_the_frames(first, milliseconds, count):
    path = write_video(Path("edited.mp4"), ramps(30), "libx264rgb", "rgb24")
    content = bytearray(path.read_bytes())
    # An edit's length is in milliseconds, and its start in the track's ticks, of which a frame has 512.
    struct.pack_into(">Ii", content, content.index(b"elst") + 12, milliseconds, 512 * first)
    path.write_bytes(content)
    clip = open_clip(path)
    assert clip.header.frames == clip.frame_count == count
    assert np.array_equal(clip.read("rgb"), ramps(30)[first : first + count])


@pytest.mark.filterwarnings("error::accel.errors.InputWarning")
@pytest.mark.parametrize("name", ["c.mp4", "c.mkv", "c.avi"])
def test_the_loss_of_the_last_two_frames_is_noticed(name):
    options = {"movflags": "faststart"} if "mp4" in name else {}
    path = write_video(Path(name), TEXTURE, "mpeg4", "yuv420p", **options)
    assert len(open_clip(path).read()) == 30
    with av.open(name) as container:
        end = [packet.pos for packet in container.demux(video=0) if packet.size][-2]
    path.write_bytes(path.read_bytes()[: end - 8 * (name == "c.avi")])
    with pytest.raises((InputError, InputWarning), match="truncated"):
        open_clip(path).read()
