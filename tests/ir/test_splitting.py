import numpy as np

import accel
from accel.ir import expr as ir
from accel.ir.program import Program
from accel.ir.splitting import split_out
from accel.ir.validate import validate


def test_splitting_out_any_part_keeps_the_result():
    x, w = accel.input("x", (5, 7), accel.Format(8)), accel.input("w", (7, 3), accel.Format(8))
    program = accel.Graph({"y": accel.maximum(x @ w, -9) * 3 + 1}).compile()
    random = np.random.default_rng(0)
    sample = {"x": random.integers(-9, 9, x.shape), "w": random.integers(-9, 9, w.shape)}
    *before, last = program.steps
    parts = ir.walk(last.values)
    assert len(parts) > 3
    for part in parts:
        split = Program(program.ports, (*before, *split_out(last, part)))
        validate(split)
        with (
            accel.open_device("numpy").load(split) as session,
            accel.open_device("numpy").load(program) as whole,
        ):
            np.testing.assert_array_equal(session(**sample)["y"], whole(**sample)["y"])
