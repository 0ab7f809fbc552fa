"""The engine's driver, the same for simulations and boards."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from accel.compiler.image import Image, compile_program
from accel.compiler.memory import from_planes, stored_bytes, to_planes
from accel.engine.commands import LARGEST_PAYLOAD, fingerprint
from accel.engine.config import MAY_BE_ZERO, EngineConfig, load_engine
from accel.engine.extensions import Addition
from accel.engine.registers import IDENTITY, REGISTERS, Action, Activity, Fault, Status
from accel.errors import DeviceError, InputError, NoRoomError
from accel.host.devices.base import Device
from accel.host.devices.engine.link import Link
from accel.host.devices.session import KernelProfile, Session
from accel.ir.program import Program, kernels
from accel.ir.view import Buffer

TIMEOUT_FACTOR = 16
"""How many times its estimate a run may take. Real memories are slower than the one estimated for."""

SETTLING_CYCLES = 20_000
"""Allowed on top of that, and for an aborted run to finish its bursts."""
LONGEST_RUN = 1 << 28
"""Estimated cycles in one start, so that the engine's 32-bit counters cannot wrap."""

FAULTS: dict[int, str] = {
    Fault.BUS_ERROR: "bus error: the memory refused an access; check the base address and the memory's size",
    Fault.ILLEGAL_COMMAND: "illegal command: the program in memory is damaged",
    Fault.ADDRESS_OUT_OF_RANGE: "address out of range: the program reached outside its memory",
    Fault.WRONG_CONFIGURATION: "wrong configuration: the program was compiled for another engine",
    Fault.ABORTED: "aborted: the run was stopped",
}


class EngineDevice(Device):
    """Reads the configuration from the engine. `cycles` and `seconds` add up over all its runs.

    Registers cannot hold the code of a user's additions, so an engine that has any needs `built_from`.
    """

    def __init__(self, link: Link, built_from: str | Path | EngineConfig | None = None) -> None:
        self.link, self.name = link, link.name
        # All sessions share the link and the engine's registers, so they take turns.
        self.lock = threading.RLock()
        try:
            self.config = self._identify(() if built_from is None else load_engine(built_from).own_additions)
            # A board goes on after its host has gone, and would store into what the next one uploads.
            self._stop()
        except BaseException:
            link.close()
            raise
        self._capacity = min(self.config.memory_bytes, link.memory_bytes or self.config.memory_bytes)
        # Commands and packed constants need room too.
        self.memory = self._capacity * 3 // 4
        self.cycles, self.seconds = 0, 0.0
        self._taken: dict[int, int] = {}

    def _identify(self, additions: tuple[Addition, ...]) -> EngineConfig:
        if (identity := self.read("identity")) != IDENTITY:
            raise DeviceError(f"{self.name}: no engine answers here; its identity reads 0x{identity:08X}")
        settings = {field.name: self.read(field.name) for field in dataclasses.fields(EngineConfig)}
        outdated = DeviceError(
            f"{self.name}: the engine was built by another version of accel; build it again"
        )
        # A register that an engine does not have reads as 0.
        if not all(value for name, value in settings.items() if name not in MAY_BE_ZERO):
            raise outdated
        config = EngineConfig(**settings, additions=additions)
        config.require_additions()
        if self.read("fingerprint") != fingerprint(config):
            raise outdated
        return config

    def read(self, register: str) -> int:
        return self.link.read_register(REGISTERS[register].offset)

    def write(self, register: str, value: int) -> None:
        self.link.write_register(REGISTERS[register].offset, int(value))

    def load_whole(self, program: Program) -> EngineSession:
        image = compile_program(program, self.config)
        with self.lock:
            return EngineSession(self, program, image)

    def allocate(self, size: int) -> int:
        self._stop()
        address = room = 0
        for start, length in [*sorted(self._taken.items()), (self._capacity, 0)]:
            if start - address >= size:
                self._taken[address] = size
                return address
            address, room = start + length, max(room, start - address)
        message = f"the program needs {size / 2**20:.1f} MiB of the engine's memory"
        raise NoRoomError(f"{message}, but {room / 2**20:.1f} is free", room)

    def release(self, address: int) -> None:
        del self._taken[address]

    def execute(
        self,
        address: int,
        size: int,
        repeat: int,
        estimate: float,
        meanwhile: Callable[[], None] | None = None,
    ) -> Counter[str]:
        """Run the image at `address`, and return the engine's counters."""
        self._stop()
        started = time.perf_counter()
        for register, value in (
            ("base", self.link.bus_address + address),
            ("size", size),
            ("repeat", repeat),
        ):
            self.write(register, value)
        self.write("control", Action.START)
        try:
            if meanwhile:
                meanwhile()
            self._await_end(int(estimate) + SETTLING_CYCLES // TIMEOUT_FACTOR)
        except (KeyboardInterrupt, InputError):
            self._stop()
            raise
        self.seconds += time.perf_counter() - started
        if fault := self.read("fault"):
            cause = FAULTS.get(fault, f"no answer: its registers read 0x{fault:08X}; check the connection")
            raise DeviceError(f"{self.name}: {cause}")
        counters = Counter({each.name.lower(): self.read(f"cycles_{each.name.lower()}") for each in Activity})
        self.cycles += counters.total()
        counters["saturations"] = self.read("saturations")
        return counters

    def _await_end(self, estimate: int) -> None:
        for _ in range(TIMEOUT_FACTOR):
            if self.link.wait(estimate):
                return
            if not self.read("status"):
                raise DeviceError(f"{self.name}: reset: the engine was reset during the run")
        self._stop()
        raise DeviceError(
            f"{self.name}: time-out: no result after {TIMEOUT_FACTOR * estimate:,} cycles, "
            f"{TIMEOUT_FACTOR} times the estimate"
        )

    def _stop(self) -> None:
        if not self.read("status") & Status.BUSY:
            return
        self.write("control", Action.ABORT)
        if not self.link.wait(SETTLING_CYCLES):
            raise DeviceError(f"{self.name}: time-out: the memory does not answer; reset the engine")

    def close(self) -> None:
        self.link.close()


class EngineSession(Session):
    """`activity` has the cycles of all its runs by cause, and `cycles` their sum."""

    def __init__(self, device: EngineDevice, program: Program, image: Image) -> None:
        super().__init__(program, device.lock)
        self.device, self.image = device, image
        self.activity = dict.fromkeys((each.name.lower() for each in Activity), 0)
        self._saturated = 0
        self.address: int | None = self._place()
        # A port gets its first content when it is needed, so that a slow link does not send it twice.
        self._unset = set(image.addresses)

    def _place(self) -> int:
        """The address of a new copy of the image."""
        base = self.device.allocate(self.image.size)
        try:
            for address, content in self.image.contents:
                self.device.link.write_memory(base + address, content)
        except BaseException:
            self.device.release(base)
            raise
        return base

    @property
    def _base(self) -> int:
        if self.address is None:
            raise InputError("the session is closed")
        return self.address

    @property
    def cycles(self) -> int:
        return sum(self.activity.values())

    def _upload(self, buffer: Buffer, values: np.ndarray) -> None:
        self.device.link.write_memory(
            self._base + self.image.addresses[buffer], to_planes(buffer, values).tobytes()
        )
        self._unset.discard(buffer)

    def _download(self, buffer: Buffer) -> np.ndarray:
        if buffer in self._unset:
            return buffer.initial()
        stored = self.device.link.read_memory(self._base + self.image.addresses[buffer], stored_bytes(buffer))
        return from_planes(buffer, stored)

    def _saturations(self) -> int:
        return self._saturated

    def _execute(self, repeat: int) -> None:
        most = max(1, min(int(LONGEST_RUN / self.image.cycles), LARGEST_PAYLOAD))
        for done in range(0, repeat, most):
            for buffer in [buffer for buffer in self._unset if buffer.role != "output"]:
                self._upload(buffer, buffer.initial())
            count = min(most, repeat - done)
            self._count(self.device.execute(self._base, self.image.size, count, count * self.image.cycles))

    def _count(self, counters: Counter[str]) -> None:
        self._unset.clear()
        self._saturated += counters["saturations"]
        self.activity = {name: cycles + counters[name] for name, cycles in self.activity.items()}

    def run_each(
        self, items: Sequence[Any], feed: Callable[[Any], None], collect: Callable[[Any], None]
    ) -> None:
        """With a second copy of the image, the host fills and empties one while the engine runs the other."""
        with self.lock:
            bases = [self._base]
            if self._gains_from_overlap(len(items)):
                with suppress(NoRoomError):
                    bases.append(self._place())
            if len(bases) == 1:
                return super().run_each(items, feed, collect)
            try:
                self._alternate(bases, items, feed, collect)
            finally:
                bases.remove(self._base)
                self.device.release(*bases)

    def _gains_from_overlap(self, runs: int) -> bool:
        """Whether more bytes could be hidden than a second copy takes to send. States cannot be shared."""
        moved = sum(map(stored_bytes, self.image.addresses))
        copied = sum(len(content) for _, content in self.image.contents)
        return self.device.link.runs_alone and not self.program.named("state") and (runs - 2) * moved > copied

    def _alternate(
        self,
        bases: list[int],
        items: Sequence[Any],
        feed: Callable[[Any], None],
        collect: Callable[[Any], None],
    ) -> None:
        inputs = [port.buffer for port in self.program.named("input").values()]
        earlier = {buffer: self._download(buffer) for buffer in inputs}
        # What `feed` leaves unset keeps its value from before, in both copies.
        unset = set(self._unset)
        self._unset.update(inputs)
        try:
            feed(items[0])
            kept = self._unset.intersection(inputs)
        finally:
            self._unset &= unset
        for base, buffer in itertools.product(bases, kept):
            self.address = base
            self._upload(buffer, earlier[buffer])

        def transfer(turn: int) -> None:
            self.address = bases[(turn + 1) % 2]
            if turn > 0:
                collect(items[turn - 1])
            if turn + 1 < len(items):
                feed(items[turn + 1])

        for turn in range(len(items)):
            meanwhile = functools.partial(transfer, turn)
            self._count(
                self.device.execute(bases[turn % 2], self.image.size, 1, self.image.cycles, meanwhile)
            )
            self.address = bases[turn % 2]
        collect(items[-1])

    def _profile(self) -> list[KernelProfile]:
        """A kernel's cycles run from the end of the one before to its own last store."""
        before = np.array(list(self.activity.values()))
        self.run()
        profiles = [
            KernelProfile(kernel.name, kernel.macs * times) for kernel, times in kernels(self.program.steps)
        ]
        order = [place for places, turns in self.image.kernel_order for _ in range(turns) for place in places]
        log = self.device.link.kernel_log()
        if log is not None and order and len(log) == len(order):
            log[-1] = np.array(list(self.activity.values())) - before
            charged = np.zeros((len(profiles), len(Activity)), np.int64)
            np.add.at(charged, order, np.diff(log, axis=0, prepend=0))
            for profile, row in zip(profiles, charged.tolist()):
                profile.cycles = sum(row)
                profile.stalls = {name: cycles for name, cycles in zip(self.activity, row) if name != "array"}
        return profiles

    def close(self) -> None:
        with self.device.lock:
            if self.address is not None:
                self.device.release(self.address)
                self.address = None
