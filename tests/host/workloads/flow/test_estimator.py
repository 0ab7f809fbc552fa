"""The whole flow model's accuracy, and streaming."""

import itertools
import tracemalloc

import numpy as np
import pytest

import accel
from accel.algorithms.flow.model import FlowModel
from accel.host.workloads.flow.colours import colour_wheel
from accel.host.workloads.flow.estimator import flow_at, flow_stream
from accel.host.workloads.textures import angular_error, moving_texture, texture_flow

NUMPY = accel.open_device("numpy")
INNER = np.s_[12:-12, 12:-12]


def texture(shape, velocity=(1.3, -0.6), zoom=0.0):
    return moving_texture(np.random.default_rng(0), shape, velocity, zoom)


def end_point_error(flow, truth):
    return np.linalg.norm(flow.vectors - truth, axis=-1)


@pytest.mark.parametrize(
    ("name", "truth", "most"), [("yosemite", "flow", 2.3), ("translating_tree", "flow_fitted", 0.3)]
)
def test_standard_sequences(data, name, truth, most):
    sequence = np.load(data / "flow" / f"{name}.npz")
    flow = flow_at(sequence["frames"], int(sequence["ref_index"]), NUMPY)
    errors = angular_error(flow.vectors, sequence[truth])
    valid = sequence.get("valid", np.ones(errors.shape, bool))
    assert errors[INNER][valid[INNER]].mean() <= most


@pytest.mark.parametrize(
    ("period", "speed", "angle", "contrast", "frames"),
    [
        (16, 1, 0, 100, 23),
        (16, 0.5, 0.7, 100, 23),
        (10, 1.5, 2, 100, 23),
        (24, 2.5, 4, 100, 23),
        (12, 0.1, np.pi / 2, 100, 23),
        (16, 1, 0.3, 8, 23),
        (16, 0, 1, 100, 23),
        (12, 1.2, 3, 100, 15),
        (16, 1, 5, 100, 8),
    ],
)
def test_the_quotient_recovers_gratings(period, speed, angle, contrast, frames):
    t, y, x = np.indices((frames, 40, 40))
    phase = 2 * np.pi / period * (x * np.cos(angle) + y * np.sin(angle) - speed * t)
    clip = np.rint(128 + contrast * np.sin(phase)).astype(np.uint8)
    flow = flow_at(clip, (frames - 1) // 2, NUMPY, FlowModel("quotient"))
    assert end_point_error(flow, [speed * np.cos(angle), speed * np.sin(angle)])[INNER].max() < 0.02


@pytest.mark.parametrize(("frames", "frame"), [(2, 0), (3, 1), (8, 0), (8, 3), (8, 6), (30, 20)])
def test_every_step_of_clips_of_any_length(frames, frame):
    flow = flow_at(texture((frames, 64, 80), zoom=0.01), frame, NUMPY)
    assert end_point_error(flow, texture_flow((64, 80), (1.3, -0.6), 0.01))[INNER].mean() < 0.05


def test_large_motion():
    flow = flow_at(texture((8, 200, 260), (17, -9), 0.02), 3, NUMPY)
    assert end_point_error(flow, texture_flow((200, 260), (17, -9), 0.02))[24:-24, 24:-24].mean() < 0.1


def test_a_shaking_camera_gives_the_step_and_not_the_average():
    wide = texture((1, 90, 110))[0]
    clip = [
        wide[y : y + 64, x : x + 80] for x, y in zip([9, 7, 10, 8, 11, 9, 12, 8], [5, 7, 6, 8, 7, 9, 6, 7])
    ]
    assert end_point_error(flow_at(clip, 3, NUMPY), [-3, 1])[INNER].mean() < 0.1


@pytest.mark.parametrize(
    "change",
    [
        lambda clip: clip // 4,
        lambda clip: clip.astype(np.uint16),
        lambda clip: clip + np.uint16(60_000),
        lambda clip: clip // 2 + np.array([9, 0, 20, 3, 15, 0, 7, 12], np.uint8)[:, None, None],
    ],
    ids=["dark", "dark in 16 bits", "faint on bright", "flickering"],
)
def test_exposure_does_not_matter(change):
    flow = flow_at(change(texture((8, 64, 80))), 3, NUMPY)
    assert end_point_error(flow, [1.3, -0.6])[INNER].mean() < 0.03


@pytest.mark.parametrize("method", ["least-squares", "quotient"])
def test_confidence_is_zero_without_texture(method):
    clip = texture((8, 48, 96), (0.7, 0))
    clip[..., 48:] = 128
    flow = flow_at(clip, 3, NUMPY, FlowModel(method))
    assert flow.confidence[12:-12, 12:36].mean() > 0.3
    assert flow.confidence[:, 72:].max() < 0.01
    assert not flow_at(np.zeros((3, 8, 9), np.uint8), 0, NUMPY, FlowModel(method)).vectors.any()


@pytest.mark.parametrize(
    ("frames", "model"),
    [
        (2, FlowModel()),
        (10, FlowModel()),
        (4, FlowModel(frames=2)),
        (7, FlowModel("quotient", 5, directions=6)),
    ],
)
def test_a_stream_gives_the_bits_of_single_steps(frames, model):
    clip = texture((frames, 25, 31))
    streamed = list(flow_stream(clip, NUMPY, model))
    assert len(streamed) == frames - 1
    for frame, flow in enumerate(streamed):
        alone = flow_at(clip, frame, NUMPY, model)
        assert np.array_equal(flow.vectors, alone.vectors)
        assert np.array_equal(flow.confidence, alone.confidence)


def test_an_endless_stream_takes_constant_memory():
    flows = flow_stream(itertools.cycle(texture((9, 20, 100))), NUMPY)
    next(itertools.islice(flows, 5, None))
    tracemalloc.start()
    try:
        next(flows)
        early = tracemalloc.get_traced_memory()[0]
        next(itertools.islice(flows, 25, None))
        assert tracemalloc.get_traced_memory()[0] - early < 10 * 20 * 100 * 8
    finally:
        tracemalloc.stop()


def test_the_colour_wheel_is_middlebury_s():
    vectors = np.array([[0, 0], [2, 0], [1, 0], [4, 0], [0, 2], [-2, 0], [0, -2]], float)
    expected = [
        (255, 255, 255),
        (255, 0, 0),
        (255, 128, 128),
        (191, 0, 0),
        (255, 229, 0),
        (0, 209, 255),
        (88, 0, 255),
    ]
    assert np.abs(colour_wheel(vectors, 2) - np.array(expected)).max() <= 1


@pytest.mark.parametrize("method", ["least-squares", "quotient"])
def test_unrelated_frames_get_little_confidence(method):
    noise = np.random.default_rng(0).integers(0, 256, (8, 40, 40), np.uint8)
    assert flow_at(noise, 3, NUMPY, FlowModel(method)).confidence.mean() < 0.15
