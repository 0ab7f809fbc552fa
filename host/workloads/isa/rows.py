"""Running a graph over more rows than a device holds at once."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping

import numpy as np

import accel
from accel.graph.tensor import Tensor
from accel.host.devices import Device, Session
from accel.host.devices.batches import run_in_batches
from accel.host.devices.session import Closing
from accel.ir.format import Format
from accel.ir.program import Program
from accel.quantisation.graph import Graph

Function = Callable[[Tensor], Mapping[str, Tensor]]

_LARGEST_BATCH = 32 << 20
"""Bytes. More at once is no faster."""


class RowMapper(Closing):
    """A function of each row, loaded for the batch that suits the device. The batch changes no result."""

    def __init__(
        self, device: Device, function: Function, row: tuple[int, ...], format: Format, rows: int
    ) -> None:
        def compiled(batch: int) -> Program:
            return Graph(function(accel.input("rows", (batch, *row), format))).compile()

        self.batch = 1
        if rows > 1:
            # A single row can compile to other kernels, so a row's bytes are measured from two to three.
            bytes_for_two = compiled(2).nbytes
            bytes_a_row = compiled(3).nbytes - bytes_for_two
            room = min(device.memory // 2 - bytes_for_two, _LARGEST_BATCH)
            batches = math.ceil(rows / max(room // bytes_a_row, 1))
            self.batch = math.ceil(rows / batches)
        self.session: Session = device.load(compiled(self.batch))

    def __call__(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Each output's integers for all the rows."""
        ports = self.session.program.named("output")
        results = {name: np.empty((len(rows), *x.shape[1:]), x.buffer.dtype) for name, x in ports.items()}
        run_in_batches(self.session, self.session.upload, {"rows": rows}, results, len(rows), self.batch)
        return results

    def close(self) -> None:
        self.session.close()


def map_rows(
    device: Device, function: Callable[[Tensor], Tensor], rows: np.ndarray, format: Format
) -> np.ndarray:
    """The integers of `function` for rows of integers in `format`."""
    with RowMapper(device, lambda x: {"result": function(x)}, rows.shape[1:], format, len(rows)) as mapper:
        return mapper(rows)["result"]
