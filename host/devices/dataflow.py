"""The dataflow backend: each program's own design, simulated under cocotb."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from accel.hdl.boards.board import Board
from accel.hdl.boards.catalogue import load_board
from accel.hdl.dataflow.api import DataflowDesign, design_dataflow
from accel.host.devices.base import Device
from accel.host.devices.session import KernelProfile, Session
from accel.ir.program import Program
from accel.ir.view import Arrays, Buffer
from accel.sim import verilator
from accel.sim.dataflow.simulator import DesignSimulator


class DataflowDevice(Device):
    """With a board, each design is the fastest that fits it. Without, it is small and compiles sooner."""

    memory = 4 << 30
    streams_inputs = True

    def __init__(self, board: str | Path | Board | None = None) -> None:
        verilator.verilator()
        self._board = None if board is None else load_board(board)
        self.name = "dataflow" if self._board is None else f"dataflow:{self._board.name}"

    def load_whole(self, program: Program) -> Session:
        return DataflowSession(design_dataflow(program, self._board))


class DataflowSession(Session):
    """A design in simulation. The host keeps inputs and outputs, and the design its states.

    Args:
        design: What `design_dataflow` returns, perhaps with stages replaced.
        stalls: The share of the cycles in which each port stalls, at random.
        waves: A file to write the signals to, in FST format, when the session is closed.
    """

    def __init__(self, design: DataflowDesign, *, stalls: float = 0.0, waves: Path | None = None) -> None:
        super().__init__(design.program)
        self._design, self._stalls, self._runs = design, stalls, 0
        self.simulator = DesignSimulator(design.plan, design.verilog(), waves)
        self._states = {self.program.ports[own.name].buffer: own for own in self.simulator.ports.states}
        self._arrays, self._saturated, self._cycles = Arrays(), 0, 0

    def _upload(self, buffer: Buffer, values: np.ndarray) -> None:
        if buffer in self._states:
            self.simulator.write_state(self._states[buffer], values)
        else:
            self._arrays[buffer][:] = values

    def _download(self, buffer: Buffer) -> np.ndarray:
        if buffer in self._states:
            return self.simulator.read_state(self._states[buffer]).astype(buffer.dtype)
        return self._arrays[buffer].copy()

    def _saturations(self) -> int:
        return self._saturated

    def _execute(self, repeat: int) -> None:
        if repeat < 1:
            return
        inputs = {name: self._arrays[port.buffer][None] for name, port in self.program.named("input").items()}
        runs = self.simulator.run(inputs, 1, runs=repeat, stalls=self._stalls, seed=self._runs)
        for name, integers in runs.outputs.items():
            self._arrays[self.program.ports[name].buffer][:] = integers.ravel()
        self._saturated += (self.simulator.saturations() - self._saturated) % (1 << 32)
        self._runs, self._cycles = self._runs + repeat, int(runs.ends[0])

    def _profile(self) -> list[KernelProfile]:
        """Stages work at once, so the cycles belong to the design as a whole."""
        self._execute(1)
        return [KernelProfile("pipelines", self.program.macs, cycles=self._cycles)]

    def close(self) -> None:
        self.simulator.close()
