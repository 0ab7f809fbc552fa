"""Running a target's samples."""

import accel


def test_a_program_without_outputs_has_the_digest_of_its_states():
    def digest(seed):
        target = accel.load_target("isa-step:inputs=8,units=8,batch=16", seed=seed)
        with accel.open_device("numpy") as device:
            return accel.run_target(target, device).digest

    assert digest(0) == digest(0) != digest(1)
