import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

import accel

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

# A shell starts background jobs with this signal ignored, which the commands under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def data():
    """The folder of real video, weights and models."""
    if not os.environ.get("ACCEL_DATA"):
        pytest.skip("ACCEL_DATA does not name the folder of test data")
    return Path(os.environ["ACCEL_DATA"])


@pytest.fixture(scope="session")
def devices():
    """Opens each backend once, and skips the test where it is not installed. CI must have them all."""
    opened = {}

    def device(backend, engine="tiny"):
        key = (backend, engine if backend == "rtl" else None)
        if key not in opened:
            try:
                opened[key] = accel.open_device(backend, engine=engine)
            except accel.UnavailableError as error:
                if os.environ.get("CI"):
                    raise
                pytest.skip(str(error))
        return opened[key]

    yield device
    for each in opened.values():
        each.close()


@pytest.fixture(params=["numpy", "cpu", pytest.param("opencl", marks=pytest.mark.full), "rtl"])
def device(request, devices):
    """Each backend in turn, the engine as preset `tiny`."""
    return devices(request.param)
