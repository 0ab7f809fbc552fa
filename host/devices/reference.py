"""The NumPy backend, which runs a program through the interpreter that defines it."""

from __future__ import annotations

import numpy as np

from accel.host.devices.base import Device
from accel.host.devices.session import KernelProfile, Session
from accel.ir.interpreter import Interpreter
from accel.ir.program import Program, kernels
from accel.ir.view import Buffer


class NumpyDevice(Device):
    name = "numpy"
    memory = 4 << 30
    concurrency = 2
    prefers_batches = True

    def load_whole(self, program: Program) -> Session:
        return NumpySession(program)


class NumpySession(Session):
    _survives_fork = True

    _interpreter_type = Interpreter

    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self._interpreter = self._interpreter_type(program)

    def _upload(self, buffer: Buffer, values: np.ndarray) -> None:
        self._interpreter.arrays[buffer][:] = values

    def _download(self, buffer: Buffer) -> np.ndarray:
        return self._interpreter.arrays[buffer].copy()

    def _saturations(self) -> int:
        return self._interpreter.saturated

    def _execute(self, repeat: int) -> None:
        for _ in range(repeat):
            self._interpreter.run()

    def _profile(self) -> list[KernelProfile]:
        self.run()
        seconds, saturated = self._interpreter.seconds_in, self._interpreter.saturated_in
        return [
            KernelProfile(kernel.name, kernel.macs * times, seconds[kernel], saturated=saturated[kernel])
            for kernel, times in kernels(self.program.steps)
        ]
