"""The image operators against OpenCV, SciPy and scikit-image."""

from functools import partial

import cv2
import numpy as np
import pytest
import scipy.sparse
import scipy.sparse.linalg
import skimage.data
import skimage.feature
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import accel
from accel import imaging
from accel.host.workloads.imaging import scenes
from accel.host.workloads.imaging.finding import Detector, strongest_corners, template_weights
from accel.host.workloads.imaging.pipeline import Pipeline

NUMPY = accel.open_device("numpy")
BORDERS = {
    "reflect": cv2.BORDER_REFLECT_101,
    "symmetric": cv2.BORDER_REFLECT,
    "replicate": cv2.BORDER_REPLICATE,
    "constant": cv2.BORDER_CONSTANT,
}
PHOTO = skimage.data.camera()[60:260, 150:390]
PHOTOS = {
    "grey": PHOTO,
    "dark": PHOTO // 32,
    "16 bits": PHOTO * np.uint16(257),
    "12 bits in 16": PHOTO * np.uint16(16),
    "faint on bright": PHOTO + np.uint16(50_000),
}


def run(operator, *images, **options):
    with Pipeline(partial(operator, **options), NUMPY) as pipeline:
        result = pipeline(*images)
        assert pipeline.session.saturations == 0
        return result


def distance(ours, theirs):
    assert ours.shape == theirs.shape
    return np.abs(ours.astype(float) - theirs).max()


@st.composite
def pictures(draw):
    """Noise, or black and white noise, which reaches every bound."""
    random = np.random.default_rng(draw(st.integers(0, 999)))
    dtype = draw(st.sampled_from([np.uint8, np.uint16]))
    shape = (draw(st.integers(2, 24)), draw(st.integers(2, 24)), *draw(st.sampled_from([(), (3,)])))
    white = np.iinfo(dtype).max
    values = random.integers(0, white + 1, shape)
    return (values if draw(st.booleans()) else values % 2 * white).astype(dtype)


borders = st.sampled_from(list(BORDERS))


@given(pictures(), st.floats(0, 1))
def test_add_and_blend(image, alpha):
    other = image[::-1].copy()
    assert distance(run(imaging.add, image, other), cv2.add(image, other)) == 0
    blended = run(imaging.blend, image, other, alpha=alpha)
    assert blended.dtype == image.dtype
    assert distance(blended, cv2.addWeighted(image, alpha, other, 1 - alpha, 0)) <= 1


@given(pictures(), borders, st.floats(0.3, 4))
def test_gaussian_is_within_a_level_of_the_real_result(image, border, sigma):
    """OpenCV's own integer blur strays over a level from its floating-point one on noise."""
    size = round((6 if image.dtype == np.uint8 else 8) * sigma + 1) | 1
    exact = cv2.GaussianBlur(image.astype(float), (size, size), sigma, borderType=BORDERS[border])
    assert distance(run(imaging.gaussian, image, sigma=sigma, border=border), exact) <= 1


@pytest.mark.parametrize("name", PHOTOS)
@pytest.mark.parametrize(
    ("sigma", "size"), [(0.8, 0), (1.5, 0), (5, 0), (2, 5), *((0, n) for n in (3, 5, 7, 9, 15))]
)
def test_gaussian_on_photographs(name, sigma, size):
    ours = run(imaging.gaussian, PHOTOS[name], sigma=sigma or None, size=size or None)
    assert distance(ours, cv2.GaussianBlur(PHOTOS[name], (size, size), sigma)) <= 1


@given(pictures(), borders, st.integers(1, 15))
def test_mean(image, border, size):
    theirs = cv2.blur(image, (size, size), borderType=BORDERS[border])
    assert distance(run(imaging.mean, image, size=size, border=border), theirs) <= 1


@given(pictures(), borders)
def test_laplacian_and_gradient_magnitude(image, border):
    real, mode = image.astype(float), {"borderType": BORDERS[border]}
    assert distance(run(imaging.laplacian, image, border=border), cv2.Laplacian(real, -1, **mode)) == 0
    magnitude = np.hypot(cv2.Sobel(real, -1, 1, 0, **mode), cv2.Sobel(real, -1, 0, 1, **mode))
    assert distance(run(imaging.gradient_magnitude, image, border=border), magnitude) <= 0.6


def test_backward_differences():
    real = PHOTO.astype(float)
    expected = np.hypot(np.diff(real, axis=0, prepend=real[:1]), np.diff(real, axis=1, prepend=real[:, :1]))
    assert (
        distance(run(imaging.gradient_magnitude, PHOTO, kernel="backward", border="replicate"), expected)
        < 0.1
    )


@given(pictures(), st.integers(1, 30), st.sampled_from(["rectangle", "cross", "ellipse"]))
def test_erode_and_dilate(image, size, shape):
    size |= shape != "rectangle"
    code = {"rectangle": cv2.MORPH_RECT, "cross": cv2.MORPH_CROSS, "ellipse": cv2.MORPH_ELLIPSE}[shape]
    element = cv2.getStructuringElement(code, (size, size))
    assert distance(run(imaging.erode, image, size=size, shape=shape), cv2.erode(image, element)) == 0
    assert distance(run(imaging.dilate, image, size=size, shape=shape), cv2.dilate(image, element)) == 0


def test_resampling_and_grey():
    colour = skimage.data.astronaut()[:61, 200:280]
    assert distance(run(imaging.grey, colour), cv2.cvtColor(colour, cv2.COLOR_RGB2GRAY)) == 0
    assert distance(run(imaging.pyramid_down, colour), cv2.pyrDown(colour)) == 0
    assert distance(run(imaging.resize, colour, size=(47, 99)), cv2.resize(colour, (99, 47))) <= 1


@pytest.mark.parametrize("order", [(0, 1), (2, 0), (1, 3)])
def test_gaussian_derivatives(order):
    theirs = ndimage.gaussian_filter(PHOTO.astype(float), 2, order, mode="mirror", truncate=6)
    assert distance(run(imaging.gaussian_derivative, PHOTO, sigma=2, order=order, size=25), theirs) < 0.02


@pytest.mark.parametrize("name", PHOTOS)
@pytest.mark.parametrize("harris", [None, 0.04])
def test_the_strongest_corners_are_opencv_s(name, harris):
    ours = strongest_corners(run(imaging.corner_peaks, PHOTOS[name], harris=harris), 100)
    real = (PHOTOS[name] - PHOTOS[name].min()).astype(np.float32)
    theirs = cv2.goodFeaturesToTrack(real, 100, 0.01, 5, useHarrisDetector=bool(harris))[:, 0]
    assert len({*map(tuple, ours[:, :2])} & {*map(tuple, theirs)}) >= 0.95 * len(theirs) > 50


def test_the_corner_response_has_opencv_s_unit():
    theirs = cv2.cornerMinEigenVal(PHOTO, 5)
    assert distance(run(imaging.corner_response, PHOTO, size=5), theirs) < 1e-3 * theirs.max()


def test_a_flat_picture_has_no_corners_and_a_zero_descriptor():
    flat = np.full((16, 16), 40_000, np.uint16)
    assert len(strongest_corners(run(imaging.corner_peaks, flat))) == 0
    assert not run(imaging.hog, flat).any()


def test_local_maxima_are_strict():
    image = np.array([[0, 0, 0, 0, 0, 0], [0, 2, 0, 3, 3, 0], [0, 0, 0, 0, 0, 0]], np.uint8)
    assert run(imaging.local_maxima, image).tolist() == [[1, 0, 0, 0]]


@pytest.mark.parametrize("solver", ["jacobi", "gauss-seidel"])
@pytest.mark.parametrize(("name", "strength"), [("grey", 0.05), ("grey", 1), ("grey", 20), ("16 bits", 3.3)])
def test_diffusion_converges_to_the_direct_solution(solver, name, strength):
    image = PHOTOS[name][:30, :41]
    steps = [scipy.sparse.diags([-1.0, 1.0], [0, 1], (n - 1, n)) for n in image.shape[::-1]]
    system = scipy.sparse.eye(image.size) + strength * scipy.sparse.kronsum(*(d.T @ d for d in steps))
    direct = scipy.sparse.linalg.spsolve(system.tocsc(), image.ravel().astype(float)).reshape(image.shape)
    assert distance(run(imaging.diffuse, image, strength=strength, solver=solver), direct) < 0.75


def test_gauss_seidel_needs_half_of_jacobi_s_iterations():
    def error(solver, iterations):
        result = run(
            imaging.diffuse, PHOTOS["16 bits"][:60, :60], strength=5, iterations=iterations, solver=solver
        )
        return np.abs(result - settled.astype(float)).mean()

    settled = run(imaging.diffuse, PHOTOS["16 bits"][:60, :60], strength=5)
    assert error("gauss-seidel", 20) < 1.1 * error("jacobi", 40) < 0.6 * error("jacobi", 20)


@pytest.mark.parametrize(
    "image", [*PHOTOS.values(), skimage.data.astronaut()[:100, 150:301]], ids=[*PHOTOS, "colour"]
)
@pytest.mark.parametrize(("cell", "block", "orientations"), [(8, 2, 9), (6, 3, 8)])
def test_hog_is_scikit_image_s(image, cell, block, orientations):
    ours = run(imaging.hog, image, cell=cell, block=block, orientations=orientations)
    channels = -1 if image.ndim == 3 else None
    theirs = skimage.feature.hog(
        image, orientations, (cell, cell), (block, block), feature_vector=False, channel_axis=channels
    )
    assert ours.shape == theirs.shape
    assert np.corrcoef(ours.ravel(), theirs.ravel())[0, 1] > 0.99


@pytest.mark.parametrize("seed", range(3))
def test_the_detector_finds_targets_at_three_scales_and_nothing_else(seed):
    random = np.random.default_rng(seed)
    scene = scenes.texture(random, (200, 420))
    planted = [
        (x + random.integers(8), random.integers(10, 60), side)
        for x, side in ((10, 50), (100, 80), (230, 130))
    ]
    for x, y, side in planted:
        scene[y : y + side, x : x + side] = scenes.emblem(side)
    with Detector(template_weights(scenes.emblem(48), NUMPY), NUMPY) as detector:
        found = sorted(detector.detect(scene, 0.5), key=lambda detection: detection.x)
    assert len(found) == 3
    for detection, (x, y, side) in zip(found, planted):
        assert np.allclose((detection.x, detection.y, detection.width), (x, y, side), atol=0.15 * side)


@pytest.mark.parametrize("depth", [np.uint8, np.uint16])
def test_stereo_on_a_generated_pair(depth):
    left, right, truth = scenes.stereo_pair(np.random.default_rng(0), (240, 320), 24)
    error = abs(run(imaging.disparity, left.astype(depth), right.astype(depth), disparities=24) - truth)
    assert np.mean(error <= 1) >= 0.95
    assert np.median(error) < 0.1


@pytest.mark.parametrize(
    ("operator", "options", "message"),
    [
        (imaging.gaussian, {"sigma": -1}, "sigma is a positive number"),
        (imaging.gaussian, {"sigma": float("nan")}, "sigma is a positive number"),
        (imaging.gaussian, {"size": 4}, "odd number"),
        (imaging.mean, {"size": 10**9}, "1 to 255"),
        (imaging.mean, {"border": "mirror"}, "no border 'mirror'"),
        (imaging.erode, {"shape": "star"}, "no shape 'star'"),
        (imaging.diffuse, {"strength": 0}, "strength"),
        (imaging.hog, {"cell": 64, "block": 8}, "no room"),
    ],
)
def test_bad_settings_are_named(operator, options, message):
    with pytest.raises(accel.InputError, match=message):
        run(operator, PHOTO, **options)
