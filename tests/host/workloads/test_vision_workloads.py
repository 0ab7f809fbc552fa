"""Every image operator and flow stage gives the same bits on every backend."""

import numpy as np
import pytest

import accel
from accel.host import registry
from accel.host.targets import load_target

ENTRIES = [registry.find(registry.TARGETS, name) for name in registry.names(registry.TARGETS)]
IMAGING = [entry.name for entry in ENTRIES if ".workloads.imaging." in entry.reference]
FLOW = [entry.name for entry in ENTRIES if ".workloads.flow." in entry.reference]
SMALL = {
    "detect": "size=40",
    "hog": "size=24",
    "stereo": "size=20,disparities=4,window=5",
    "diffuse": "size=12,iterations=3",
    "flow": "size=16,frames=3",
    "flow-steering": "size=8,directions=6",
    "flow-products": "size=8,directions=6",
    "flow-quotient": "size=8,directions=6",
}
QUICK = [f"{name}:{SMALL.get(name, 'size=16')}" for name in (*IMAGING, *FLOW)]
THOROUGH = [
    *(f"{name}:size=45,bits=8" for name in IMAGING if name != "stereo"),
    "gaussian:size=21,channels=3",
    "hog:size=24,channels=3",
    "diffuse:size=21,solver=jacobi",
    "flow:size=50",
    "flow:size=16,method=quotient",
]


@pytest.mark.parametrize("backend", ["cpu", "rtl"])
@pytest.mark.parametrize("name", [*QUICK, *(pytest.param(name, marks=pytest.mark.full) for name in THOROUGH)])
def test_backends_agree(devices, backend, name):
    target = load_target(name)
    with (
        accel.open_device("numpy").load(target.program) as definition,
        devices(backend).load(target.program) as other,
    ):
        expected, found = definition(**target.inputs), other(**target.inputs)
        assert other.saturations == definition.saturations == 0
    assert any(np.ptp(values) for values in expected.values())
    for output, values in expected.items():
        assert np.array_equal(found[output], values), output
