"""A program's schedule for a machine: from the cache on disk, or else planned and kept there."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

from accel.host import cache
from accel.ir.program import Program, kernels
from accel.opencl import stored
from accel.opencl.planning import Machine
from accel.opencl.schedule import Schedule, planned

KIND = "schedules"

FEWEST_KERNELS = 3
"""Fewer are planned about as quickly as they are looked up."""


def schedule_for(
    program: Program, machine: Machine, before_planning: Callable[[], None] = lambda: None
) -> Schedule:
    """`before_planning` is called if the cache lacks a schedule that is worth keeping."""
    if sum(1 for _ in kernels(program.steps)) < FEWEST_KERNELS:
        return _planned(program, machine)
    structure = stored.Structure(program)
    key = cache.key_of(structure.digest, machine, cache.source_digest("opencl", "ir"))
    if entry := cache.find(KIND, key):
        with suppress(LookupError, TypeError, ValueError):
            return stored.decode(entry.description, entry.arrays, structure, machine)
    before_planning()
    schedule = _planned(program, machine)
    cache.keep(KIND, key, *stored.encode(schedule, structure))
    return schedule


def _planned(program: Program, machine: Machine) -> Schedule:
    """Importing a planner takes longer than reading a schedule does."""
    if machine.is_cpu:
        from accel.opencl.cpu.planner import CpuPlanner

        return planned(program, CpuPlanner(machine))
    from accel.opencl.gpu.planner import GpuPlanner

    return planned(program, GpuPlanner(machine))
