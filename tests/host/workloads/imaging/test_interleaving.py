"""A pipeline's interleaved programs beside the planar ones that its graphs compile to."""

from functools import partial

import numpy as np
import pytest

import accel
from accel import imaging
from accel.host.workloads.imaging.compiling import chain_graph
from accel.host.workloads.imaging.pipeline import Pipeline
from accel.ir.validate import validate

CHAINS = {
    "gaussian": partial(imaging.gaussian, size=3),
    "wrapped mean": partial(imaging.mean, size=7, border="wrap"),
    "opening": lambda x: imaging.dilate(imaging.erode(x, 5, "cross"), 4),
    "diffusion": partial(imaging.diffuse, iterations=3),
    "reversed channels": lambda x: imaging.laplacian(x[::-1], border="constant"),
    "mixed channels": lambda x: accel.einsum("dc,cyx->dyx", np.tri(len(x)), x) + x.max(0),
    "first channel": lambda x: imaging.erode(x[0]) + x[-1],
    "turned": lambda x: imaging.mean(x.transpose(0, 2, 1)),
    "across planes": lambda x: x.reshape(-1)[5:] + x.reshape(-1)[:-5],
    "stacked": lambda x: accel.stack([x, imaging.erode(x)]),
    "resized": lambda x: imaging.resize(x, (7, 9)),
}


@pytest.mark.parametrize("chain", CHAINS.values(), ids=CHAINS)
@pytest.mark.parametrize(("channels", "bits"), [(1, 8), (2, 16), (3, 8), (4, 8)])
def test_the_same_values(devices, chain, channels, bits):
    image = np.random.default_rng(0).integers(0, 1 << bits, (12, 18, channels)).astype(f"u{bits // 8}")
    graph, inputs = chain_graph(chain, image)
    expected = devices("numpy").load(graph.compile())(**inputs)["result"]
    with Pipeline(chain, devices("numpy")) as pipeline:
        found = pipeline(image)
        validate(pipeline.session.program)
    np.testing.assert_array_equal(found, np.moveaxis(expected, 0, 2) if expected.ndim == 3 else expected)


@pytest.mark.parametrize("backend", ["cpu", "rtl"])
def test_a_filter_keeps_its_channels_last_throughout(devices, backend):
    image = np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8)

    def chain(x):
        return imaging.erode(imaging.gaussian(x, size=3))

    with Pipeline(chain, devices(backend)) as pipeline, Pipeline(chain, devices("numpy")) as reference:
        np.testing.assert_array_equal(pipeline(image), reference(image))
        assert {port.shape for port in pipeline.session.program.ports.values()} == {image.shape}
        with pytest.raises(accel.InputError, match="call upload first"):
            pipeline.run()
