"""What the tests of kernels for graphics processors share."""

import math

import numpy as np

from accel.ir.program import Kernel, Store
from accel.ir.view import Buffer, View

BYTE, UNSIGNED, SHORT = (-128, 127), (0, 255), (-32768, 32767)


def agree(device, reference, program, *feeds):
    with device.load(program) as ours, reference.load(program) as theirs:
        for inputs in feeds:
            for session in (ours, theirs):
                session(**inputs)
                session.run(2)
            for name in program.ports:
                np.testing.assert_array_equal(ours.download(name), theirs.download(name), name)
        assert ours.saturations == theirs.saturations
        return ours.saturations


def stored(shape, value, role="output"):
    view = View.whole(Buffer("result", math.prod(shape), value.low, value.high, role), shape)
    return Kernel("kernel", shape, (Store(view, value),))
