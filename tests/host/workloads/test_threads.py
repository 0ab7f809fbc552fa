"""Whatever keeps a session gives each thread the results of its own inputs."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import ndimage

from accel import cortex, imaging, sparse
from accel.algorithms import signs
from accel.host.workloads.signs import driver


@pytest.fixture
def in_threads():
    """Like `map`, with threads that switch as often as they can."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    with ThreadPoolExecutor(4) as pool:
        yield lambda function, items: list(pool.map(function, items))
    sys.setswitchinterval(interval)


@pytest.mark.parametrize("backend", ["numpy", "cpu"])
@pytest.mark.parametrize("shapes", [[(40, 48)], [(40, 48), (24, 32, 3)]], ids=["one shape", "mixed"])
def test_pipeline(in_threads, devices, backend, shapes):
    random = np.random.default_rng(0)
    images = [random.integers(0, 256, shape, np.uint8) for shape in shapes * 16]
    with imaging.Pipeline(imaging.dilate, devices(backend)) as pipeline:
        for image, found in zip(images, in_threads(pipeline, images)):
            assert np.array_equal(found, ndimage.maximum_filter(image, 3, axes=(0, 1)))


def test_detector(in_threads, devices):
    random = np.random.default_rng(0)
    images = [imaging.scenes.texture(random, size) for size in [(32, 40), (40, 32)] * 4]
    with imaging.Detector(random.normal(size=(2, 2, 2, 2, 9)), devices("numpy"), step=2) as detector:
        alone = [detector.detect(image, -100) for image in images]
        assert len({found[0].score for found in alone}) == len(images)
        assert in_threads(lambda image: detector.detect(image, -100), images) == alone


def test_sign_detector(in_threads, devices):
    random = np.random.default_rng(1)
    layers = [signs.Layer(random.normal(size=shape) / 4, np.zeros(n)) for shape, n in signs.WEIGHT_SHAPES]
    layers[-1].bias[0] = 20
    images = [imaging.scenes.texture(random, (40, 48)) for _ in range(12)]
    with driver.Detector(layers, (40, 48), devices("numpy")) as detector:
        alone = list(map(detector, images))
        assert alone[0] != alone[1]
        assert in_threads(detector, images) == alone


def test_coder(in_threads, devices):
    """With orthonormal atoms, the codes are the soft threshold of the patches."""
    random = np.random.default_rng(0)
    sets = [random.normal(size=(count, 8)) for count in (5, 20) * 6]
    with sparse.Coder(np.eye(8), 0.5, devices("numpy")) as coder:
        for patches, codes in zip(sets, in_threads(coder, sets)):
            assert np.allclose(codes, patches - patches.clip(-0.5, 0.5), atol=0.01)


def test_cortex_streams(in_threads, devices):
    videos = [cortex.drifting_textures(6, (12, 12), seed) for seed in range(8)]
    network = cortex.Network(recent=cortex.max_pool(cortex.input("image", 12, bits=8), 1, frames=2))
    expected = [np.maximum(video[1:], video[:-1]) / 256 for video in videos]

    def maxima(stream):
        return [layers["recent"][0] for layers in stream if layers]

    with cortex.Cortex(network, None, devices("numpy")) as model:
        assert np.array_equal(in_threads(lambda video: maxima(model.stream(video)), videos), expected)
        in_step = zip(*zip(model.stream(videos[0]), model.stream(videos[1])))
        assert np.array_equal([maxima(stream) for stream in in_step], expected[:2])
