"""Where everything lies in a session's one allocation.

In order: counters, the buffers that keep their content, the temporaries (which share their place if they are
never live together), a directory of the buffers' offsets, each worker's scratch memory, and a margin.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from accel.ir.lifetimes import Span, is_transient, lifetimes
from accel.ir.placement import first_fit, round_up
from accel.ir.view import Buffer
from accel.opencl.planning import Machine
from accel.opencl.source import Routine

MARGIN = 4096
"""Bytes at both ends, into which whole vectors may be read. The first holds counters, which start at zero."""

SATURATION_COUNTERS = slice(2048, MARGIN)
"""The bytes of the 64-bit counters that `count_saturations` in common.cl adds to."""

OVERREAD = 4 << 20
"""The margin at the end for graphics processors, which read whole tiles."""

ENTRY_BYTES = 8


class Arena:
    """`loops` gives the first and the last routine of each loop.

    A processor's routines look each buffer's offset up in the directory, at its place in `entries`. An entry
    can therefore point to an array of the caller's for one run.
    """

    def __init__(
        self, machine: Machine, ports: Iterable[Buffer], routines: Sequence[Routine], loops: Sequence[Span]
    ) -> None:
        lives = lifetimes((routine.buffers for routine in routines), loops)
        lives |= dict.fromkeys(ports, (0, len(routines)))
        self.offsets, self.directory = _placed(lives, machine.alignment)
        self.entries = {
            buffer: self.directory + ENTRY_BYTES * place for place, buffer in enumerate(self.offsets)
        }
        self.scratch = round_up(self.directory + ENTRY_BYTES * len(self.offsets), machine.alignment)
        # On a graphics processor, scratch memory is local memory instead.
        scratch = max((routine.scratch for routine in routines), default=0) if machine.is_cpu else 0
        self.scratch_each = round_up(scratch, MARGIN)
        self.size = (
            self.scratch + self.scratch_each * machine.units + (MARGIN if machine.is_cpu else OVERREAD)
        )

    @property
    def directory_content(self) -> np.ndarray:
        return np.array(list(self.offsets.values()), np.int64)


def _placed(lives: dict[Buffer, Span], alignment: int) -> tuple[dict[Buffer, int], int]:
    """Each buffer at the lowest offset that is free throughout its life, and the end of them all."""
    offsets: dict[Buffer, int] = {}
    end = round_up(MARGIN, alignment)
    for buffer in lives:
        if not is_transient(buffer):
            offsets[buffer], end = end, end + round_up(buffer.nbytes, alignment)
    transient = sorted(filter(is_transient, lives), key=lambda buffer: lives[buffer])
    shared, end = first_fit(
        ((each, round_up(each.nbytes, alignment), *lives[each]) for each in transient), end
    )
    return offsets | shared, end
