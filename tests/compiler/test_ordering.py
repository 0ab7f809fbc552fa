"""The order in which commands are dispatched, on random chains of loads, passes and stores."""

import numpy as np
import pytest

from accel.compiler.issue.command import Command
from accel.compiler.issue.ordering import in_dispatch_order
from accel.engine.commands import Memory, Unit


def chains(random, slots):
    """Each load waits for the pass that last read its slot, and each pass for the store of its own."""
    commands, passes, stores = [], [], []
    for turn in range(40):
        loading, working, storing = random.integers(1, 200, 3).tolist()
        reused = turn >= slots
        load = Command(Unit.LOAD, 0, 0, loading, [passes[-slots]] if reused else [], queue=Memory.X)
        passes.append(Command(Unit.LANES, 0, 0, working, [load], stores[-slots] if reused else None))
        stores.append(Command(Unit.STORE, 0, 0, storing, [passes[-1]]))
        commands += [load, passes[-1], stores[-1]]
    for place, command in enumerate(commands):
        command.order = place
    return commands


@pytest.mark.parametrize("slots", [1, 2, 3])
@pytest.mark.parametrize("seed", range(5))
def test_units_that_hold_one_command_each_run_the_stream_to_its_end(seed, slots):
    commands = chains(np.random.default_rng(seed), slots)
    stream = in_dispatch_order(commands)
    assert sorted(stream, key=lambda command: command.order) == commands
    held, done = {}, set()
    while stream or held:
        if stream and stream[0].unit not in held:
            held[stream[0].unit] = stream[0]
            stream = stream[1:]
            continue
        ready = [each for each in held.values() if {*each.after, each.after_store} <= {*done, None}]
        assert ready, "the stream deadlocks"
        done |= {held.pop(each.unit) for each in ready}


def test_a_second_slot_lets_a_load_pass_the_store_before_it():
    def overtakes(slots):
        commands = chains(np.random.default_rng(0), slots)
        in_dispatch_order(commands)
        return commands[3].start < commands[1].end

    assert overtakes(2) and not overtakes(1)
