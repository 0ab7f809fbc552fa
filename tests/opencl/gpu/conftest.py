import pytest

from accel.host.devices.opencl import OpenCLDevice


@pytest.fixture
def graphics(devices):
    """The default device in its fastest dialect for groups of threads."""
    dialects = [name for name in devices("opencl").dialects if name in ("wgmma", "mma", "threads")]
    return OpenCLDevice(dialect=dialects[0])


@pytest.fixture
def hopper(graphics):
    if graphics.dialect != "wgmma":
        pytest.skip("streamed products need NVIDIA's Hopper")
    return graphics
