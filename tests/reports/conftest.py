import pytest

import accel
from tests.support.models import small_network


@pytest.fixture(scope="session")
def network(tmp_path_factory):
    """A float network at 16 bits, calibrated on samples."""
    return accel.import_onnx(*small_network(tmp_path_factory.mktemp("network")))
