"""Under a small budget, programs run in strips, within that budget and with the same bits."""

import functools
import tracemalloc

import numpy as np
import pytest
from scipy import ndimage

import accel
from accel import flow, imaging
from accel.host.devices import budget, strips
from accel.host.workloads.flow import estimator
from accel.partition.planning import Repeat

RANDOM = np.random.default_rng(0)
WEIGHTS = RANDOM.normal(size=(2, 2, 2, 2, 9))

CHAINS = {
    "blend": (imaging.blend, 2),
    "gradient": (imaging.gradient_magnitude, 1),
    "gaussian": (functools.partial(imaging.gaussian, sigma=1.5, border="wrap"), 1),
    "mean": (functools.partial(imaging.mean, size=7, border="constant"), 1),
    "erode": (functools.partial(imaging.erode, size=9, shape="ellipse"), 1),
    "gauss-seidel": (functools.partial(imaging.diffuse, iterations=2), 1),
    "jacobi": (functools.partial(imaging.diffuse, iterations=2, solver="jacobi"), 1),
    "corners": (imaging.corner_peaks, 1),
    "hog": (imaging.hog, 1),
    "detect": (lambda image: list(imaging.detector_scores(image, WEIGHTS, step=1.7).values())[1], 1),
    "stereo": (functools.partial(imaging.disparity, disparities=4, block=5), 2),
}


def traced_peak(call):
    tracemalloc.start()
    try:
        return call(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("bits", "channels"), [(8, 1), (16, 3)])
@pytest.mark.parametrize("name", CHAINS)
def test_operators_keep_their_bits(monkeypatch, devices, name, bits, channels):
    chain, count = CHAINS[name]
    random = np.random.default_rng(1)
    images = [imaging.scenes.texture(random, (67, 53), bits, channels) for _ in range(count)]
    with imaging.Pipeline(chain, devices("numpy")) as whole:
        expected, saturations = whole(*images), whole.session.saturations
    monkeypatch.setattr(budget, "BUDGET", 0)
    monkeypatch.setattr(budget, "STRIP_BYTES", 2 * images[0].nbytes)
    with imaging.Pipeline(chain, devices("numpy")) as pipeline:
        assert np.array_equal(pipeline(*images), expected)
        assert pipeline.session.saturations == saturations
        assert any(isinstance(part, Repeat) or part.cuts for part in pipeline.session.plan)
        pipeline.upload(*images)
        pipeline.run()
        assert np.array_equal(pipeline.download(), expected)


@pytest.mark.parametrize("method", ["least-squares", "quotient"])
def test_flow_keeps_its_bits_without_the_ring_and_in_strips(monkeypatch, devices, method):
    frames = flow.moving_texture(np.random.default_rng(0), (4, 48, 24))
    model = flow.FlowModel(method, frames=4, **({"directions": 6} if method == "quotient" else {}))
    expected = list(flow.flow_stream(frames, devices("numpy"), model))
    monkeypatch.setattr(estimator, "LARGEST_RING", 0)
    monkeypatch.setattr(budget, "BUDGET", 0)
    monkeypatch.setattr(budget, "STRIP_BYTES", 1 << 19 if method == "quotient" else 1 << 17)
    for found, wanted in zip(flow.flow_stream(frames, devices("numpy"), model), expected, strict=True):
        assert np.array_equal(found.vectors, wanted.vectors)
        assert np.array_equal(found.confidence, wanted.confidence)


def test_a_padded_tensor_of_many_planes_is_never_whole(devices):
    """As the quotient's products are: 72 planes, with margins of zeros that neighbours share."""
    image = accel.input("image", (256, 256), imaging.UINT8)
    planes = (image * np.arange(1, 73).reshape(-1, 1, 1)).narrow(bits=32)
    program = accel.Graph({"y": imaging.box_sum(planes, 7, border="constant").max(0)}).compile()
    pixels = imaging.scenes.texture(np.random.default_rng(0), (256, 256))
    with strips.StripSession(program, devices("numpy"), 1 << 20) as session:
        found, peak = traced_peak(lambda: session(image=pixels)["y"])
    padded = np.lib.stride_tricks.sliding_window_view(np.pad(pixels, 3), (7, 7))
    assert np.array_equal(found, 72 * padded.sum((2, 3)))
    assert peak < 72 * pixels.size * 2


def test_strips_on_a_compiled_backend_count_saturations_and_profile(devices):
    x = accel.input("x", (64, 32), imaging.UINT8)
    program = accel.Graph({"y": imaging.box_sum(x, 3).narrow(accel.Format(11))}).compile()
    pixels = imaging.scenes.texture(np.random.default_rng(0), (64, 32))
    with (
        devices("numpy").load(program) as whole,
        strips.StripSession(program, devices("cpu"), 4096) as cut,
    ):
        assert np.array_equal(cut(x=pixels)["y"], whole(x=pixels)["y"])
        assert cut.saturations == whole.saturations > 0
        assert [kernel.name for kernel in cut.profile()] == [kernel.name for kernel in whole.profile()]


def test_no_strip_of_a_colour_picture_is_over_its_room(monkeypatch):
    """A border of one pixel is copied to the top and the bottom by one kernel."""
    image, device, loaded = imaging.scenes.texture(RANDOM, (128, 64), 16, 3), accel.open_device("numpy"), []
    load = device.load
    monkeypatch.setattr(device, "load", lambda program: loaded.append(program.nbytes) or load(program))
    monkeypatch.setattr(budget, "BUDGET", 0)
    monkeypatch.setattr(budget, "STRIP_BYTES", image.nbytes)
    with imaging.Pipeline(imaging.laplacian, device) as pipeline:
        found = pipeline(image)
    assert np.array_equal(found, ndimage.laplace(image.astype(int), mode="mirror", axes=(0, 1)))
    assert max(loaded) <= image.nbytes
