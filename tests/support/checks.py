"""What must hold for every program."""

import numpy as np

from accel.host.crosscheck import Outcome, describe, first_difference
from accel.host.devices.reference import NumpySession
from accel.ir.expr import walk
from accel.ir.format import VALUE_BITS
from accel.ir.interpreter import Interpreter
from accel.ir.validate import validate


class BoundsInterpreter(Interpreter):
    """Asserts that every value lies in the interval proved for it."""

    def _evaluate(self, roots, origin, shape):
        nodes = walk(roots)
        values = dict(zip(nodes, super()._evaluate(nodes, origin, shape)))
        for node, value in values.items():
            assert node.bits <= VALUE_BITS, f"{node} is too wide"
            assert node.low <= value.min() and value.max() <= node.high, f"{node} leaves its bounds"
        return [values[root] for root in roots]

    def _run_block(self, kernel, origin, shape):
        super()._run_block(kernel, origin, shape)
        for store in kernel.stores:
            buffer = store.view.buffer
            assert buffer.low <= store.value.low and store.value.high <= buffer.high, f"{buffer} overflows"


class BoundsSession(NumpySession):
    _interpreter_type = BoundsInterpreter


def outcomes(session, samples):
    with session:
        for sample in samples:
            session(**sample)
            yield Outcome.of(session)


def assert_meaning(case):
    """The program is valid, keeps its bounds and, if it is exact, equals the oracle."""
    validate(case.program)
    session = BoundsSession(case.program)
    expectations = case.expected() if case.exact else [{} for _ in case.samples]
    for sample, expected in zip(case.samples, expectations, strict=True):
        session(**sample)
        for name, values in expected.items():
            np.testing.assert_array_equal(session.read(name), values, name)
    assert not case.exact or session.saturations == 0


def assert_identical(device, program, samples):
    expected = list(outcomes(NumpySession(program), samples))
    for reference, found in zip(expected, list(outcomes(device.load(program), samples)), strict=True):
        difference = first_difference({"numpy": reference, device.name: found})
        assert difference is None, describe(difference)
