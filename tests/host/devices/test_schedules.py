"""Schedules that are kept on disk."""

from dataclasses import replace

import numpy as np
import pytest

import accel
from accel.host import cache
from accel.host.devices import schedules
from accel.ir.expr import apply, load
from accel.ir.primitives import ADD, MUL, corners
from accel.ir.program import Kernel, Loop, Port, Program, Store
from accel.ir.view import Buffer, View
from accel.opencl import stored
from accel.opencl.cpu.module import CpuModule
from accel.opencl.gpu.module import GpuModule
from accel.opencl.planning import Machine

CPU = Machine("avx2", 2)
HOPPER = Machine("wgmma", 132, local_bytes=47 << 10, is_nvidia=True)


@pytest.fixture
def planned(monkeypatch, tmp_path):
    """The programs that are planned, with an empty cache of schedules."""
    programs, plan = [], schedules._planned
    monkeypatch.setattr(cache, "cache_folder", lambda kind: tmp_path)
    monkeypatch.setattr(schedules, "_planned", lambda *given: programs.append(given[0]) or plan(*given))
    return programs


def chain(*, weights=(1, 2, 3, 4), start=(0, 1, 2, 3), stride=1, count=3, primitive=ADD, name="x"):
    """Three kernels, with an unsigned 16-bit state, which a processor keeps in a type of its own."""
    state = Buffer(name, 4, 0, 65535, "state", np.array(start))
    middle, result = Buffer("middle", 4, 0, 1 << 20), Buffer("y", 4, 0, 1 << 22, "output")
    factors = View(Buffer.constant("weights", np.array(weights)), 0, (stride,))
    x, m, y = (View(buffer, 0, (1,)) for buffer in (state, middle, result))
    steps = [(m, apply(MUL, load(x), load(factors))), (y, apply(primitive, load(m), load(x))), (m, load(x))]
    first, second, third = (Kernel(name, (4,), (Store(*step),)) for step in steps)
    ports = {name: Port(state, (4,), accel.Format(17)), "y": Port(result, (4,), accel.Format(24))}
    return Program(ports, (Loop(count, (first, second)), third))


def test_a_kept_schedule_runs_with_the_new_programs_names_and_states(planned, devices):
    for name, start in ("x", (0, 1, 2, 3)), ("other", (60000, 5, 0, 1)):
        with devices("cpu").load(chain(name=name, start=start)) as session:
            assert session()["y"].tolist() == (np.array(start) * [2, 3, 4, 5]).tolist()
            assert [kernel.name for kernel in session.profile()] == [name] * 3
    assert len(planned) == 1


def test_whatever_can_change_the_code_changes_the_key(planned, monkeypatch):
    own = accel.Primitive("add", np.add, corners(lambda a, b: a + b), "{0} + {1}")
    programs = [
        chain(),
        chain(weights=(1, 3, 2, 4)),
        chain(stride=0),
        chain(count=4),
        chain(primitive=own),
        chain(primitive=replace(own, opencl="{1} + {0}")),
        chain(primitive=replace(own, bounds=lambda a, b: (0, 1 << 21))),
    ]
    for program in programs * 2:
        schedules.schedule_for(program, CPU)
    assert planned == programs
    schedules.schedule_for(chain(), replace(CPU, units=3))
    monkeypatch.setattr(cache, "source_digest", lambda *packages: "another generator")
    schedules.schedule_for(chain(), CPU)
    assert len(planned) == len(programs) + 2


@pytest.mark.parametrize("machine", [CPU, HOPPER], ids=["cpu", "gpu"])
def test_a_kept_schedule_gives_the_same_source_and_memory(planned, machine):
    first, second = (
        schedules.schedule_for(accel.load_target("isa-step:inputs=32,units=32,batch=64").program, machine)
        for _ in range(2)
    )
    assert len(planned) == 1

    def source(schedule):
        if machine.is_cpu:
            return CpuModule(schedule).library_source()
        module = GpuModule(schedule)
        return module.source(module.kernels), module.launches

    assert source(first) == source(second)
    assert (first.body, first.preparation) == (second.body, second.preparation)
    for (old, offset), (new, same) in zip(*(x.arena.offsets.items() for x in (first, second)), strict=True):
        assert (offset, old.role, old.dtype) == (same, new.role, new.dtype)
        np.testing.assert_array_equal(old.initial(), new.initial())


def test_a_damaged_or_misplaced_entry_is_planned_again(planned, tmp_path):
    schedules.schedule_for(chain(stride=0), CPU)
    (other,) = tmp_path.iterdir()
    misplaced = other.read_bytes()
    other.unlink()
    schedules.schedule_for(chain(), CPU)
    (path,) = tmp_path.iterdir()
    whole = path.read_bytes()
    for content in b"", whole[:-9], whole.replace(b" + ", b" - ", 1), misplaced:
        path.write_bytes(content)
        planned.clear()
        schedules.schedule_for(chain(), CPU)
        assert len(planned) == 1
        assert path.read_bytes() == whole


def test_the_oldest_entries_make_room(planned, tmp_path, monkeypatch):
    schedules.schedule_for(chain(), CPU)
    (first,) = tmp_path.iterdir()
    monkeypatch.setattr(cache, "MOST_BYTES", first.stat().st_size * 5 // 2)
    for count in range(4, 9):
        schedules.schedule_for(chain(count=count), CPU)
    assert len(list(tmp_path.iterdir())) == 2
    assert not first.exists()


def test_states_that_share_an_array_do_not_pass_for_those_that_do_not():
    def pair(first, second):
        buffers = [Buffer("state", 2, 0, 65535, "state", data) for data in (first, second)]
        return Program({str(at): Port(x, (2,), accel.Format(17)) for at, x in enumerate(buffers)}, ())

    content = np.array([1, 2])
    assert (
        stored.Structure(pair(content, content)).digest != stored.Structure(pair(content, content + 1)).digest
    )
