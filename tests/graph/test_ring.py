import numpy as np
import pytest

import accel
from accel.graph.ring import history
from accel.ir.program import kernels


@pytest.mark.parametrize("length", [1, 2, 4])
def test_the_last_frames_come_in_order_over_several_laps(device, length):
    frames, updates = history("x", accel.input("x", (6,), accel.Format(8, 0, signed=False)), length)
    picked = accel.windows(frames, (2,)).transpose(1, 0, 2)[accel.input("at", (2,), accel.Format(4))]
    video = np.random.default_rng(0).integers(0, 256, (9, 6))
    past = np.concatenate([np.zeros((length - 1, 6)), video])
    with device.load(accel.Graph({"frames": frames, "picked": picked}, updates).compile()) as session:
        for time, frame in enumerate(video):
            result, expected = session(x=frame, at=[3, 0]), past[time : time + length]
            np.testing.assert_array_equal(result["frames"], expected)
            np.testing.assert_array_equal(result["picked"], [expected[:, 3:5], expected[:, :2]])


def test_a_run_writes_two_frames_and_copies_none():
    frames, updates = history("x", accel.input("x", (100,), accel.Format(16)), 8)
    program = accel.Graph({"total": frames.sum(0)}, updates).compile()
    assert [kernel.shape for kernel, _ in kernels(program.steps) if kernel.shape] == [(100,)] * 3
