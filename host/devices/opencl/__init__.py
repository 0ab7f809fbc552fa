"""The `opencl` backend: generated kernels, built and launched by any OpenCL driver.

Importing this package loads PyOpenCL, so it can fail where the rest of accel works.
"""

from accel.errors import UnavailableError

try:
    import pyopencl  # noqa: F401
except ImportError as error:
    _CURE = (
        "an earlier import loaded an older C++ library, so import pyopencl first"
        if "libstdc++" in str(error)
        else "run: pip install pyopencl"
    )
    raise UnavailableError(f"PyOpenCL cannot be loaded ({error}); {_CURE}") from None

from accel.host.devices.opencl.device import OpenCLDevice
from accel.host.devices.opencl.drivers import usable_devices

__all__ = ["OpenCLDevice", "usable_devices"]
