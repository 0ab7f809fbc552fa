"""The NumPy model of a user's unit: what the engine would feed it, and what it must answer."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from accel.compiler.issue.maps import boxes
from accel.compiler.tiling.unit_search import feed_operand, part_of
from accel.engine.units import CustomUnit, Feed
from accel.host.devices.reference import NumpySession
from accel.ir.interpreter import Interpreter
from accel.ir.placement import round_up
from accel.ir.program import Kernel, Program
from accel.ir.view import Shape, View


class Exchange(NamedTuple):
    """One part of a kernel.

    Args:
        kernel: The kernel's name.
        payloads: For the unit's stream `i`. Elements that may hold anything are random.
        expected: The vectors of its stream `o`, masked where they may hold anything.
    """

    kernel: str
    payloads: list[dict[str, Any]]
    expected: np.ma.MaskedArray


def unit_exchanges(
    unit: CustomUnit, lanes: int, program: Program, inputs: Mapping[str, Any], seed: int = 0
) -> list[Exchange]:
    """Run a program on NumPy, and record each reduction that a unit takes.

    Args:
        unit: The unit.
        lanes: The count of lanes that its block is made for.
        program: Any program.
        inputs: Real values for one run.
        seed: For the elements that fill a vector.

    Returns:
        The exchanges, in the order in which the kernels run.
    """
    random, found = np.random.default_rng(seed), []

    class Recorder(Interpreter):
        def _run_block(self, kernel: Kernel, origin: Shape, shape: Shape) -> None:
            if not any(origin) and unit.suits(kernel, lanes):
                for place in boxes(kernel.shape, _largest_part(kernel, unit, lanes)):
                    found.append(self._exchange(part_of(kernel, *place)))
            super()._run_block(kernel, origin, shape)

        def _exchange(self, part: Kernel) -> Exchange:
            assert part.reduction is not None
            sums = np.broadcast_to(
                self._reduce(part.reduction, (0,) * len(part.shape), part.shape), part.shape
            )
            payloads = [each for feed in unit.feeds(part, lanes) for each in self._payloads(part, feed)]
            return Exchange(part.name, payloads, _vectors(sums, lanes))

        def _payloads(self, part: Kernel, feed: Feed) -> list[dict[str, Any]]:
            view, dims = feed_operand(unit, lanes, part, feed)
            moving = View(view.buffer, view.offset, tuple(dim.memory for dim in dims))
            vectors = _vectors(moving.of(self.arrays[view.buffer], tuple(dim.extent for dim in dims)), lanes)
            filled = np.where(vectors.mask, random.integers(-(1 << 15), 1 << 15, vectors.shape), vectors.data)
            return [
                {"data": vector, "setting": feed.setting, "last": place == len(filled)}
                for place, vector in enumerate(filled.tolist(), 1)
            ]

    class Recording(NumpySession):
        _interpreter_type = Recorder

    with Recording(program) as session:
        session(**inputs)
    return found


def _largest_part(kernel: Kernel, unit: CustomUnit, lanes: int) -> Shape:
    """Whole rows of results, or as much of one as the unit's queue holds."""
    room, width = unit.result_vectors(lanes) * lanes, math.prod(kernel.shape[-1:])
    sizes = (*[1] * len(kernel.shape), max(room // round_up(width, lanes), 1), min(width, room))
    return sizes[len(sizes) - len(kernel.shape) :]


def _vectors(values: np.ndarray, lanes: int) -> np.ma.MaskedArray:
    """Each row starts a new one."""
    rows = values.reshape(-1, math.prod(values.shape[-1:]))
    vectors = np.ma.masked_all((len(rows), round_up(rows.shape[1], lanes)), np.int64)
    vectors[:, : rows.shape[1]] = rows
    return vectors.reshape(-1, lanes)
