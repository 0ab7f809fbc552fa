"""The host's side of a simulated dataflow design."""

from __future__ import annotations

import enum
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import jinja2
import numpy as np

from accel.dataflow.planning.plan import Plan
from accel.dataflow.ports import SATURATIONS, TOP, WORD_BYTES, Ports, StateRange, StreamPort
from accel.errors import DeviceError, InputError
from accel.ir.placement import ceil_div
from accel.sim import verilator
from accel.sim.process import PUBLIC, BenchProcess

MEMORY_BYTES = 1 << 31
"""Only the pages that a job touches take room."""
LOGGED_RUNS = 64
LOG_BYTES = WORD_BYTES * (LOGGED_RUNS + 1)
RECORD_BYTES = 4 * WORD_BYTES
CYCLES_AN_ACCESS = 10
PATIENCE = 4
"""A job may take this many times its predicted cycles, before the design is taken to have locked up."""
SETTLING_CYCLES = 5000
STALL_STEPS = 256
RUNNING_LAG = 2
"""Cycles from a run's last beat until `running` is seen to have fallen."""


class Job(enum.IntEnum):
    """The addresses of a job's words. A record for each stream follows them, and then the data."""

    STALLS = 0
    SEED = 4
    WORD_COUNT = 8
    BUS_ADDRESS = 12
    IS_WRITE = 16
    REFUSED = 20
    RUN_LOG = 24
    RECORDS = RUN_LOG + LOG_BYTES


class Runs(NamedTuple):
    """Each output with a row for each sample, and the cycle at which each of the first runs ended.

    Cycles count from the one before the first beat of an input.
    """

    outputs: dict[str, np.ndarray]
    ends: np.ndarray


def _words(port: StreamPort) -> int:
    return ceil_div(port.data_bits, 8 * WORD_BYTES)


class DesignSimulator(BenchProcess):
    """Runs the `verilog` of a plan."""

    def __init__(self, plan: Plan, verilog: str, waves: Path | None = None) -> None:
        self._plan, self.ports = plan, Ports.of(plan)
        streams = (*self.ports.inputs, *self.ports.outputs)
        self._records = {port: Job.RECORDS + RECORD_BYTES * number for number, port in enumerate(streams)}
        self._data = Job.RECORDS + RECORD_BYTES * len(streams)
        files = {"design.v": verilog, **self._bench()}
        # Each program has a design of its own, so compiling counts for more than it does for the engine.
        executable = verilator.build("bench", dict, (files,), PUBLIC, waves=bool(waves), optimisation=1)
        super().__init__(executable, MEMORY_BYTES, waves)
        self._words = np.frombuffer(self.memory, "<u4")

    def _bench(self) -> dict[str, str]:
        here = Path(__file__).parent
        settings = {**Job.__members__, "LOGGED_RUNS": LOGGED_RUNS, "WORDS_START": self._data}
        defines = "".join(f"`define {name} {int(value)}\n" for name, value in settings.items())
        template = jinja2.Template((here / "top.sv.jinja").read_text(), trim_blocks=True)
        top = template.render(
            top=TOP, streams=[(port, _words(port), at) for port, at in self._records.items()]
        )
        bench = defines + (here / "bench.sv").read_text() + top
        return {"bench.sv": bench, "memory.cpp": (here.parent / "memory.cpp").read_text()}

    def _at(self, address: int, count: int = 1) -> np.ndarray:
        if address + WORD_BYTES * count > MEMORY_BYTES:
            raise InputError(
                f"a simulation's samples and results take at most {MEMORY_BYTES >> 30} GiB at once"
            )
        return self._words[address // WORD_BYTES :][:count]

    def _do(self, cycles: int) -> None:
        self.write(0, 0)
        is_done = self.wait(PATIENCE * cycles + SETTLING_CYCLES)
        if not is_done:
            raise DeviceError(f"the design has not finished after {PATIENCE} times its predicted cycles")

    def _clear(self) -> None:
        self._at(0, self._data // WORD_BYTES)[:] = 0

    def _beats(self, port: StreamPort, samples: int) -> np.ndarray:
        """A stream's part of the memory, as (sample, beat, lane)."""
        words = self._at(int(self._at(self._records[port])[0]), samples * port.beats * _words(port))
        return (
            words.view(np.uint8).reshape(samples, port.beats, -1)[..., : port.data_bits // 8].view(port.dtype)
        )

    def start(
        self, inputs: Mapping[str, np.ndarray], samples: int, runs: int, stalls: float, seed: int
    ) -> None:
        """Describe a job of `runs`, which go round the `samples` rows of each input."""
        self._clear()
        self._at(Job.STALLS, 2)[:] = int(stalls * STALL_STEPS), seed
        end = self._data
        for port, record in self._records.items():
            self._at(record, RECORD_BYTES // WORD_BYTES)[:] = end + LOG_BYTES, samples * port.beats, runs, end
            end += LOG_BYTES + WORD_BYTES * _words(port) * samples * port.beats
            if port.is_input and port.stage:
                self._beats(port, samples)[:] = [port.to_beats(sample) for sample in inputs[port.name]]

    def run(
        self,
        inputs: Mapping[str, np.ndarray],
        samples: int,
        *,
        runs: int = 0,
        stalls: float = 0,
        seed: int = 0,
    ) -> Runs:
        """Send samples one straight after another. Each port stalls in a share `stalls` of the cycles."""
        runs, timing = runs or samples, self._plan.timing
        self.start(inputs, samples, runs, stalls, seed)
        slowest = (timing.latency + runs * (timing.latency if stalls else timing.interval)) / (
            1 - stalls
        ) ** 2
        self._do(int(slowest))
        logs = {
            port: self._at(int(self._at(record, 4)[-1]), min(runs, LOGGED_RUNS) + 1).astype(np.int64)
            for port, record in self._records.items()
        }
        ends: np.ndarray = np.max(
            [logs[port][1:] for port in self.ports.outputs or self.ports.inputs], axis=0
        )
        if not self._plan.runs_overlap:
            ends = self._at(Job.RUN_LOG + WORD_BYTES, len(ends)).astype(np.int64) - RUNNING_LAG
        first = min(logs[port][0] for port in self.ports.inputs)
        outputs = {
            port.name: np.stack([port.from_beats(beats) for beats in self._beats(port, samples)])
            for port in self.ports.outputs
        }
        return Runs(outputs, (ends - first + 1) % (1 << 32))

    def _transfer(self, address: int, count: int, written: np.ndarray | None = None) -> np.ndarray:
        self._clear()
        self._at(Job.WORD_COUNT, 3)[:] = count, address, written is not None
        if written is not None:
            self._at(self._data, count)[:] = written
        self._do(CYCLES_AN_ACCESS * count)
        if refused := self._at(Job.REFUSED)[0]:
            raise DeviceError(
                f"the design refused {refused:,} of {count:,} accesses from address {address:#x}"
            )
        return self._at(self._data, count).copy()

    def saturations(self) -> int:
        """Since the last reset, wrapped to 32 bits."""
        return int(self._transfer(SATURATIONS, 1)[0])

    def read_state(self, state: StateRange) -> np.ndarray:
        return state.from_words(
            self._transfer(state.address, state.elements * state.element_bytes // WORD_BYTES)
        )

    def write_state(self, state: StateRange, integers: np.ndarray) -> None:
        words = state.to_words(integers)
        self._transfer(state.address, len(words), words)
