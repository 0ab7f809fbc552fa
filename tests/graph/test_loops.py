"""Loops whose variables are changed by puts."""

import numpy as np
import pytest

import accel
from accel.ir.program import Loop

WHOLE = accel.Format(16)


@pytest.mark.parametrize("reads_old_rows", [False, True])
def test_a_variable_that_only_puts_change_is_not_copied(reads_old_rows):
    x = accel.input("x", 3, WHOLE)

    def body(step, rows, total):
        return step + 1, accel.put(rows, step, x * step), total + (rows.sum(0) if reads_old_rows else x)

    _, rows, total = accel.repeat(50, body, 0, np.ones((50, 3)), np.zeros(3), formats=[WHOLE] * 3)
    graph, sample = accel.Graph({"rows": rows, "total": total}), {"x": np.array([1, -1, 0])}
    program = graph.compile()
    with accel.open_device("numpy").load(program) as session:
        for _ in range(2):
            found = session(sample)
            assert all(np.array_equal(found[name], right) for name, right in graph.evaluate(sample).items())
    (loop,) = (step for step in program.steps if isinstance(step, Loop))
    assert (max(np.prod(kernel.shape) for kernel in loop.body) == 150) == reads_old_rows
