"""Each stage of the flow model against floating point."""

import numpy as np
import pytest
import skimage.data
from scipy import ndimage, signal

import accel
from accel import flow
from accel.algorithms.flow.warp import warp
from accel.algorithms.imaging.pixels import UINT8
from accel.graph.ring import history

NUMPY = accel.open_device("numpy")
TEXTURE = skimage.data.gravel()[:72, :80]


def run(output, **inputs):
    session = NUMPY.load(accel.Graph({"y": output}).compile())
    result = session(**inputs)["y"]
    assert session.saturations == 0
    return result


def decibels(ours, exact):
    return 10 * np.log10(np.sum(exact**2) / np.sum((ours - exact) ** 2))


def oriented_filter(order, angle, sigma, size):
    """A Gaussian's derivative, sampled in turned coordinates."""
    y, x = (np.indices((size, size)) - size // 2) / sigma
    along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    bell = np.exp(-(x**2 + y**2) / 2)
    first, second = (np.polynomial.HermiteE.basis(count) for count in order)
    return first(along) * second(across) * bell / bell.sum() / sigma ** sum(order)


def test_the_temporal_filters_are_the_published_ones():
    def k0(age):
        return np.exp(-((np.log(age / 10) / 0.25) ** 2)) / (np.sqrt(np.pi) * 0.25 * 10 * np.exp(0.25**2 / 4))

    age, h = np.arange(23, 0, -1.0), 1e-3
    derivatives = [(k0(age + h) - k0(age - h)) / (2 * h), (k0(age + h) - 2 * k0(age) + k0(age - h)) / h**2]
    assert np.allclose(flow.causal_filters(23), [k0(age), *derivatives], atol=2e-4)


@pytest.mark.parametrize("frames", [2, 3, 5, 8, 15, 23])
def test_stillness_gives_no_change_and_a_ramp_gives_its_slope(frames):
    filters = flow.causal_filters(frames)
    assert filters.sum(1).tolist() == [1, 0, 0]
    assert np.allclose(filters[1:] @ np.arange(frames), [1, 0], atol=2e-3)


def test_temporal_channels_over_a_ring():
    clip = np.random.default_rng(0).integers(0, 256, (20, 4, 6))
    recent, updates = history("frames", accel.input("frame", (4, 6), UINT8), 8)
    filters = flow.causal_filters(8)
    session = NUMPY.load(accel.Graph({"y": flow.temporal_channels(recent, filters)}, updates).compile())
    for end, frame in enumerate(clip, 1):
        channels = session(frame=frame)["y"]
        if end >= 8:
            assert np.allclose(channels, np.tensordot(filters, clip[end - 8 : end], 1), atol=2**-7)


@pytest.mark.parametrize(
    ("highest", "size", "sigma", "directions"),
    [(4, 7, 0.81, 6), (4, 9, 1.04, 12), (4, 15, 1.73, 24), (4, 31, 3.58, 24), (6, 23, 1.73, 12)],
)
@pytest.mark.parametrize("picture", [TEXTURE, skimage.data.camera()[90:162, 200:280]], ids=["gravel", "face"])
def test_steering_matches_oriented_filters_to_40_decibels(picture, highest, size, sigma, directions):
    image = accel.input("image", picture.shape, UINT8)
    basis = flow.spatial_derivatives(image, flow.orders_up_to(highest), sigma=sigma, size=size, border=None)
    angles = flow.half_turn(directions)
    steered = flow.steer(basis, angles)
    for order in basis.orders:
        responses = run(steered[order], image=picture)
        for angle, response in zip(angles, responses, strict=True):
            kernel = oriented_filter(order, angle, sigma, size)
            if any(order):
                kernel -= kernel.sum() * oriented_filter((0, 0), 0, sigma, size)
            assert decibels(response, signal.correlate(picture.astype(float), kernel, "valid")) > 40, order


def test_products_follow_their_definition():
    orders, gains = flow.taylor_orders(4), (1, 2, 2, 4, 4)
    values = np.random.default_rng(0).integers(-999, 999, (len(orders), 2, 3, 12, 13))
    steered = flow.Responses(accel.input("x", values.shape, accel.Format(12)), orders, gains)
    ours = run(accel.stack(flow.direction_products(steered)), x=values)

    derivatives = {order: value / gains[sum(order)] for order, value in zip(orders[:-1], values)}

    def vector(di, dj, dk):
        terms = np.ndindex(3, 2, 2)
        return np.array([(1, 2, 2)[i] * derivatives[i + di, j + dj][:, k + dk] for i, j, k in terms])

    x, y, t = vector(1, 0, 0), vector(0, 1, 0), vector(0, 0, 1)
    dots = np.array([(a * b).sum(0) for a, b in ((x, x), (x, y), (y, y), (x, t), (y, t), (t, t))])
    assert np.array_equal(ours, ndimage.correlate(dots, np.ones((1, 1, 11, 11)), mode="constant"))


def test_warping_is_bilinear_and_holds_the_edge():
    motion = np.random.default_rng(0).integers(-1500, 1500, (2, *TEXTURE.shape)) / 256
    frames = np.stack([TEXTURE, TEXTURE[::-1]])
    inputs = (
        accel.input("frames", frames.shape, UINT8),
        accel.input("motion", motion.shape, accel.Format(16, 8)),
    )
    ours = run(warp(*inputs, [-1, 2]), frames=frames, motion=motion)
    for warped, frame, time in zip(ours, frames, [-1, 2]):
        places = np.indices(frame.shape) + time * motion[::-1]
        assert np.allclose(warped, ndimage.map_coordinates(frame, places, float, 1, "nearest"), atol=0.01)
