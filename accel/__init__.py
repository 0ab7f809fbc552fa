"""Write a network or a learning rule once; run it bit for bit on NumPy, OpenCL and an FPGA engine.

The public names are listed in __init__.pyi. Each is imported on first use, so that commands start at once.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
