"""Compile a program into an image of the engine's memory.

Planning gives a schedule and tiled kernels, and buffers get addresses. Commands are then issued, ordered and
encoded one *basic block* at a time: the commands between two jumps, at both of which the engine is idle. The
image is an entry point, the buffers, a pool of constants and the commands, in that order.
"""

from __future__ import annotations

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from accel.compiler.hosting import Guests
from accel.compiler.issue.contractions import ContractionIssuer
from accel.compiler.issue.encode import Encoder
from accel.compiler.issue.groups import GroupIssuer
from accel.compiler.issue.hosts import HostIssuer
from accel.compiler.issue.maps import MapIssuer
from accel.compiler.issue.ordering import in_dispatch_order
from accel.compiler.issue.routines import LaneIssuer
from accel.compiler.issue.traffic import Traffic
from accel.compiler.issue.units import UnitIssuer
from accel.compiler.memory import Aliases, MemoryMap, to_planes
from accel.compiler.planning import Plan, Schedule, plan
from accel.compiler.tiling.tilings import ArrayTiling, GroupTiling, LaneTiling, Tiling, UnitTiling
from accel.engine.commands import (
    FETCH_AHEAD,
    LARGEST_PAYLOAD,
    PAYLOAD_BITS,
    WORD_BYTES,
    Control,
    Unit,
    descriptors,
    fingerprint,
)
from accel.engine.config import FETCH_BURST, EngineConfig
from accel.engine.registers import BASE_ALIGNMENT
from accel.errors import NoRoomError
from accel.ir.placement import round_up
from accel.ir.program import Kernel, Loop, Program, Step
from accel.ir.view import Buffer

LONGEST_BASIC_BLOCK = 100_000
"""Commands between two jumps: well within the units' counters, and a bound on the compiler's memory."""

BARRIER_CYCLES = 100
"""About what a jump costs: the pipelines empty, and fetching starts again."""

ISSUERS: dict[type[Tiling], Any] = {
    ArrayTiling: ContractionIssuer,
    GroupTiling: GroupIssuer,
    LaneTiling: MapIssuer,
    UnitTiling: UnitIssuer,
}


@dataclass(frozen=True)
class Image:
    """A compiled program. Addresses count bytes from the engine's base.

    `contents` is what memory must hold before the first run, apart from the program's ports. `kernel_order`
    lists the kernels as they end in one run: for each loop, and what lies between loops, their places in
    `kernels(program.steps)` and its turns. `cycles` is a rough estimate, which time-outs follow.
    """

    program: Program
    config: EngineConfig
    size: int
    contents: list[tuple[int, bytes]]
    addresses: dict[Buffer, int]
    code_address: int
    code: np.ndarray
    schedule: Schedule
    tilings: list[list[Tiling]]
    kernel_order: list[tuple[list[int], int]]
    cycles: float


@contextmanager
def without_collection() -> Iterator[None]:
    """A long program is millions of objects, which the collector would scan again and again for nothing."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


@without_collection()
def compile_program(program: Program, config: EngineConfig, schedule: Schedule | None = None) -> Image:
    """The commands, addresses and constants with which an engine runs a program, by a `schedule` if given."""
    aliases = Aliases()
    ports = [port.buffer for port in program.ports.values()]
    _check_size(config, sum(buffer.size for buffer in program.buffers if buffer.role != "temporary"))
    _check_size(config, max(buffer.size for buffer in program.buffers))
    planned = plan(config, program.steps, aliases, schedule)
    block = FETCH_BURST * config.port_bytes
    steps = _tiled_steps(program.steps, planned.tilings, planned.guests)
    memory = MemoryMap(config, steps, ports, aliases, start=FETCH_AHEAD * config.port_bytes)
    _check_size(config, memory.end)

    writer = _Writer(config, memory, planned)
    writer.steps(program.steps)
    writer.flush()
    writer.encoder.jump(Control.END, 0)
    code_address = round_up(memory.end, block)
    code = np.frombuffer(writer.encoder.placed(code_address // block), np.uint32)
    size = round_up(
        code_address + code.nbytes + (FETCH_AHEAD + FETCH_BURST) * config.port_bytes, BASE_ALIGNMENT
    )
    _check_size(config, size)

    entry = [
        Control.CHECK << PAYLOAD_BITS | fingerprint(config),
        Control.JUMP << PAYLOAD_BITS | code_address // block,
    ]
    contents = [(0, np.array(entry, "<u4").tobytes()), (memory.pool_start, bytes(memory.pool))]
    contents += [(code_address, code.astype("<u4").tobytes())]
    contents += [
        (address, to_planes(buffer, buffer.initial()).tobytes())
        for buffer, address in memory.addresses.items()
        if buffer.fill is not None
    ]
    addresses = {buffer: memory.address(buffer) for buffer in ports}
    return Image(
        program,
        config,
        size,
        contents,
        addresses,
        code_address,
        code,
        planned.schedule,
        list(planned.tilings.values()),
        writer.kernel_order,
        writer.cycles,
    )


def _check_size(config: EngineConfig, size: int) -> None:
    if size > config.memory_bytes:
        raise NoRoomError(
            f"the program needs at least {size / 2**20:.1f} MiB, but the engine has "
            f"{config.memory_bytes / 2**20:g}; make the job smaller, or raise memory_bytes in an engine file",
            config.memory_bytes,
        )


def _tiled_steps(
    steps: Sequence[Step], tilings: dict[Kernel, list[Tiling]], guests: Guests
) -> tuple[Step, ...]:
    """A host stands before its guests and after them, so that its buffers last for as long as they run."""
    result: list[Step] = []
    for step in steps:
        if isinstance(step, Loop):
            result.append(Loop(step.count, _tiled_steps(step.body, tilings, guests)))
        elif step in guests:
            result += [each.kernel for each in (*tilings[step], *guests[step], *tilings[step])]
        else:
            result += [each.kernel for each in tilings[step]]
    return tuple(result)


class _Writer:
    def __init__(self, config: EngineConfig, memory: MemoryMap, planned: Plan) -> None:
        self.config, self.memory, self.tilings, self.guests = config, memory, planned.tilings, planned.guests
        self.places = {kernel: place for place, kernel in enumerate(self.tilings)}
        self.places |= {kernel: self.places[other] for kernel, other in planned.charged.items()}
        self.encoder = Encoder(config)
        self.kernel_order: list[tuple[list[int], int]] = [([], 1)]
        self.cycles = 0.0
        self._forget()

    def _forget(self) -> None:
        """Where a loop starts, the on-chip memories hold something else on each turn."""
        self.traffic = Traffic(self.config, self.memory)
        self.lanes = LaneIssuer(self.traffic)

    def steps(self, steps: Sequence[Step]) -> None:
        """The engine counts one loop at a time, so a loop with loops inside is written out."""
        for step in steps:
            if isinstance(step, Kernel):
                self._kernel(step)
            elif any(isinstance(inner, Loop) for inner in step.body):
                for _ in range(step.count):
                    self.steps(step.body)
            else:
                for done in range(0, step.count, LARGEST_PAYLOAD):
                    self._loop(step.body, min(step.count - done, LARGEST_PAYLOAD))

    def _loop(self, body: Sequence[Step], count: int) -> None:
        self.flush()
        self.encoder.control(Control.COUNT, count)
        start = self.encoder.barrier()
        self._forget()
        self.kernel_order.append(([], count))
        self.steps(body)
        self.flush()
        self.encoder.jump(Control.LOOP, start)
        self.encoder.barrier()
        self.kernel_order.append(([], 1))

    def _kernel(self, kernel: Kernel) -> None:
        if not self.tilings[kernel]:
            return
        for each in self.tilings[kernel]:
            for _ in self._blocks(each, self.guests.get(kernel)):
                if len(self.traffic.commands) > LONGEST_BASIC_BLOCK:
                    self.flush()
                    self.encoder.barrier()
        # The last command is a store. Its mark tells a simulation and the timing model that a kernel ends.
        self.traffic.commands[-1].bits |= descriptors(self.config)[Unit.STORE].pack({"mark": 1}).bits
        self.kernel_order[-1][0].append(self.places[kernel])

    def _blocks(self, tiling: Tiling, guests: list[LaneTiling] | None) -> Iterator[None]:
        if guests:
            assert isinstance(tiling, ArrayTiling)
            return HostIssuer(self.lanes, tiling, guests).blocks()
        self.traffic.begin_kernel()
        return ISSUERS[type(tiling)](self.lanes, tiling).blocks()

    def flush(self) -> None:
        """Encode the commands so far. A jump must follow, after which nothing needs to wait for them."""
        commands, self.traffic.commands = self.traffic.commands, []
        self.encoder.commands(in_dispatch_order(commands))
        _, turns = self.kernel_order[-1]
        self.cycles += (max((command.end for command in commands), default=0) + BARRIER_CYCLES) * turns
        # Slots still name these commands as their readers and writers, so mark them as long done.
        for command in commands:
            command.number, command.end, command.after, command.behind = 0, 0.0, (), ()
            command.after_store = command.matrix = None
        _check_size(self.config, self.memory.end + WORD_BYTES * len(self.encoder.words))
